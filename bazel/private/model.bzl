"""The rule behind `stoker_model`: a capture action, then a compile action."""

load(":python_step.bzl", "import_roots", "python_command", "write_spec")
load(":settings.bzl", "FlagInfo")
load(":toolchain.bzl", "LIBTORCH_ENV", "TOOLCHAIN_TYPE")

StokerModelInfo = provider(
    "A compiled model, and how to make its eager original.",
    fields = {
        "bundle": "The .stk file.",
        "declaration": "A dict of the target's name, factory, inputs, dims and flags.",
        "exported": "The .pt2 file, or None.",
        "import_folders": "Python's search path, from a repository's root.",
        "is_cc": "Whether it is a `cc_model`.",
        "sources": "A depset of the files that the factory may import or read.",
    },
)

_FACTORY_ATTRIBUTES = ["srcs", "deps", "data", "imports", "inputs", "dims", "flags", "weights"]

def parse_shape(text, attribute):
    """Reads "batch=1,seq=128".

    Args:
      text: What to read.
      attribute: Where it stands, for the error.

    Returns:
      A dict from names to sizes.
    """
    sizes = {}
    for entry in text.split(","):
        name, _, size = [part.strip() for part in entry.partition("=")]
        if not name or not size.isdigit():
            fail("`{}` has \"{}\". Write \"batch=1,seq=128\".".format(attribute, text))
        sizes[name] = int(size)
    return sizes

def _check_attributes(ctx):
    if len([kind for kind in (ctx.attr.factory, ctx.attr.exported, ctx.attr.tracer) if kind]) != 1:
        fail("Set exactly one of `factory`, `exported` and `cc_model`.")
    if not ctx.attr.archs:
        fail("`archs` is empty. Name the GPUs to compile for: [\"sm_80\", \"sm_90\"].")
    if ctx.attr.exported:
        for name in _FACTORY_ATTRIBUTES:
            if getattr(ctx.attr, name):
                fail("`{}` goes with `factory`: an `exported` program has its own.".format(name))
        return
    module, _, function = ctx.attr.factory.partition(":")
    if ctx.attr.tracer:
        if ctx.attr.flags:
            fail("`flags` goes with `factory`: a rule cannot set a member of a `cc_model`. " +
                 "Declare a model for each value.")
        for name in ["srcs", "deps", "imports"]:
            if getattr(ctx.attr, name):
                fail("`{}` goes with `factory`, not with `cc_model`.".format(name))
    elif not module or not function or module.endswith(".py") or "/" in module:
        fail("`factory` is \"{}\". Write \"module:function\".".format(ctx.attr.factory))
    if not ctx.attr.inputs:
        fail("`inputs` is empty. Give forward()'s parameters types: {\"x\": \"f32[batch, 3]\"}.")
    for shape in ctx.attr.hot_shapes:
        for name in parse_shape(shape, "hot_shapes"):
            if name not in ctx.attr.dims:
                fail("`hot_shapes` names \"{}\", which `dims` lacks.".format(name))

def _path_flag(flag):
    path = flag[FlagInfo].value
    if path and not path.startswith("/"):
        fail("--@stoker//:{} is \"{}\". Give an absolute path.".format(flag.label.name, path))
    return path

def _exec_path(file):
    return file.path

def _run_python(ctx, model, action, output, mnemonic, progress_message):
    spec = write_spec(ctx, action, model.declaration | {
        "import_roots": import_roots(model.sources, model.import_folders, _exec_path),
        "output": output.path,
    })
    command, env = python_command(ctx, _exec_path)
    ctx.actions.run(
        executable = command[0],
        arguments = command[1:] + [action, spec.path],
        inputs = depset(
            [spec] + ctx.toolchains[TOOLCHAIN_TYPE].capture,
            transitive = [model.sources],
        ),
        outputs = [output],
        env = env,
        use_default_shell_env = True,
        mnemonic = mnemonic,
        progress_message = progress_message,
        toolchain = TOOLCHAIN_TYPE,
    )

def _run_tracer(ctx, model, action, output, mnemonic, progress_message):
    spec = write_spec(ctx, action, model.declaration | {"output": output.path})
    ctx.actions.run(
        executable = ctx.executable.tracer,
        arguments = [action, spec.path],
        inputs = depset([spec], transitive = [model.sources]),
        outputs = [output],
        env = LIBTORCH_ENV,
        use_default_shell_env = True,
        mnemonic = mnemonic,
        progress_message = progress_message,
        toolchain = None,
    )

def _compile(ctx, captured):
    tools = ctx.toolchains[TOOLCHAIN_TYPE]
    args = ctx.actions.args()
    args.add_all("compile", [captured], expand_directories = False)
    args.add_joined("--arch", ctx.attr.archs, join_with = ",")
    args.add_all([s.replace(" ", "") for s in ctx.attr.hot_shapes], before_each = "--hot-shape")
    args.add("-o", ctx.outputs.bundle)

    env = dict(tools.compile_env)
    requirements = {}
    cache = ctx.attr._cache[FlagInfo].value
    if cache:
        args.add("--cache", cache)
        requirements["requires-network"] = ""
    for flag in ctx.attr._credentials if cache or _path_flag(ctx.attr._cache_dir) else []:
        if _path_flag(flag):
            # Only the path is in the action's key: the file is no input.
            env["STOKER_" + flag.label.name.upper()] = _path_flag(flag)
            requirements["no-remote-exec"] = ""
    if _path_flag(ctx.attr._cache_dir):
        env["STOKER_CACHE_DIR"] = _path_flag(ctx.attr._cache_dir)
        requirements |= {"no-remote-exec": "", "no-sandbox": ""}
    else:
        args.add("--no-local-store")

    ctx.actions.run(
        executable = tools.stoker,
        arguments = [args],
        inputs = [captured],
        outputs = [ctx.outputs.bundle],
        env = env,
        use_default_shell_env = True,
        execution_requirements = requirements,
        mnemonic = "StokerCompile",
        progress_message = "Compiling %{label} for " + ", ".join(ctx.attr.archs),
        toolchain = TOOLCHAIN_TYPE,
    )

def _target_name(label):
    repository = "@" + label.workspace_name if label.workspace_name else ""
    return "{}//{}:{}".format(repository, label.package, label.name)

def _model_impl(ctx):
    _check_attributes(ctx)
    libraries = [target[DefaultInfo] for target in ctx.attr.deps + ctx.attr.data]
    package = ctx.label.package or "."
    model = StokerModelInfo(
        bundle = ctx.outputs.bundle,
        declaration = {
            "dims": ctx.attr.dims,
            "factory": ctx.attr.factory,
            "flags": ctx.attr.flags,
            "inputs": ctx.attr.inputs,
            "target": _target_name(ctx.label),
        },
        exported = ctx.file.exported,
        import_folders = [package] + [package + "/" + folder for folder in ctx.attr.imports],
        is_cc = bool(ctx.attr.tracer),
        sources = depset(
            ctx.files.srcs,
            transitive = [info.files for info in libraries] +
                         [info.default_runfiles.files for info in libraries],
        ),
    )

    captured = ctx.file.exported
    run = _run_tracer if model.is_cc else _run_python
    if not captured:
        if model.is_cc:
            captured = ctx.actions.declare_file(ctx.label.name + ".trace")
        else:
            captured = ctx.actions.declare_directory(ctx.label.name + ".capture")
        run(ctx, model, "capture", captured, "StokerCapture", "Capturing %{label}")
    _compile(ctx, captured)

    outputs = [ctx.outputs.bundle]
    if ctx.outputs.weights:
        outputs.append(ctx.outputs.weights)
        run(ctx, model, "weights", outputs[-1], "StokerWeights", "Saving %{output}")
    return [
        DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs)),
        OutputGroupInfo(capture = [captured]),
        model,
    ]

stoker_model = rule(
    implementation = _model_impl,
    attrs = {
        "archs": attr.string_list(),
        "bundle": attr.output(mandatory = True),
        "data": attr.label_list(allow_files = True),
        "deps": attr.label_list(allow_files = True),
        "dims": attr.string_dict(),
        "exported": attr.label(allow_single_file = [".pt2"]),
        "factory": attr.string(),
        "flags": attr.string_list_dict(),
        "hot_shapes": attr.string_list(),
        "imports": attr.string_list(),
        "inputs": attr.string_dict(),
        "srcs": attr.label_list(allow_files = [".py"]),
        # As for the toolchain's programs: with "exec", the user's C++ would be compiled twice.
        "tracer": attr.label(executable = True, cfg = "target"),
        "weights": attr.output(),
        "_cache": attr.label(default = "//:cache"),
        "_cache_dir": attr.label(default = "//:cache_dir"),
        "_credentials": attr.label_list(
            default = ["//:ca_file", "//:signing_key", "//:token_file", "//:trusted_keys"],
        ),
    },
    toolchains = [TOOLCHAIN_TYPE],
)
