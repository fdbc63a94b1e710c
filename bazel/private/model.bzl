"""The rule behind `stoker_model`: a capture action, then a compile action."""

load(":attributes.bzl", "check_archs", "check_attributes")
load(":compile.bzl", "COMPILE_ATTRIBUTES", "compile_bundle", "inspect_bundle")
load(":imports.bzl", "files_of", "folders_of", "imported_folders", "imports_aspect", "search_path")
load(":providers.bzl", "SourceInfo", "StokerModelInfo")
load(":python_step.bzl", "python_step", "write_spec")
load(":settings.bzl", "FlagInfo")
load(":toolchain.bzl", "LIBTORCH_ENV", "TOOLCHAIN_TYPE")

def _run_python(ctx, source, action, output, **labels):
    step = python_step(ctx, action, source, {"output": output.path}, "in_action")
    ctx.actions.run(
        executable = step.command[0],
        arguments = step.command[1:],
        inputs = step.files,
        tools = step.tools,
        outputs = [output],
        env = step.env,
        use_default_shell_env = True,
        toolchain = TOOLCHAIN_TYPE,
        **labels
    )

def _run_tracer(ctx, source, action, output, **labels):
    spec = write_spec(ctx, action, source, {"output": output.path})
    ctx.actions.run(
        executable = ctx.executable.tracer,
        arguments = [action, spec.path],
        inputs = depset([spec], transitive = [source.files]),
        outputs = [output],
        env = LIBTORCH_ENV,
        use_default_shell_env = True,
        toolchain = None,
        **labels
    )

def _target_name(label):
    repository = "@" + label.workspace_name if label.workspace_name else ""
    return "{}//{}:{}".format(repository, label.package, label.name)

def _source(ctx):
    files = depset(ctx.files.srcs, transitive = [files_of(ctx.attr.deps + ctx.attr.data)])
    folders = folders_of(ctx.label, ["."] + ctx.attr.imports) + imported_folders(ctx.attr.deps).to_list()
    tops = {(file.owner.workspace_name, ""): None for file in files.to_list()}
    return SourceInfo(
        declaration = {
            "dims": ctx.attr.dims,
            "factory": ctx.attr.factory,
            "flags": ctx.attr.flags,
            "inputs": ctx.attr.inputs,
            "target": _target_name(ctx.label),
        },
        exported = ctx.file.exported,
        files = files,
        is_cc = bool(ctx.attr.tracer),
        search_path = search_path(files, folders + tops.keys()),
    )

def _model_impl(ctx):
    check_attributes(ctx.attr)
    archs = ctx.attr._archs[FlagInfo].value if ctx.attr.default_archs else ctx.attr.archs
    check_archs(archs, "--@stoker//:archs" if ctx.attr.default_archs else "`archs`")
    source = _source(ctx)

    captured = ctx.file.exported
    run = _run_tracer if source.is_cc else _run_python
    if not captured:
        if source.is_cc:
            captured = ctx.actions.declare_file(ctx.label.name + ".trace")
        else:
            captured = ctx.actions.declare_directory(ctx.label.name + ".capture")
        run(ctx, source, "capture", captured, mnemonic = "StokerCapture", progress_message = "Capturing %{label}")
    compile_bundle(ctx, captured, archs)

    weights = [ctx.outputs.weights] if ctx.outputs.weights else []
    for file in weights:
        run(ctx, source, "weights", file, mnemonic = "StokerWeights", progress_message = "Saving %{output}")
    outputs = [ctx.outputs.bundle] + weights
    return [
        DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs)),
        OutputGroupInfo(
            bundle = [ctx.outputs.bundle],
            capture = [captured],
            report = [inspect_bundle(ctx, form) for form in ("html", "json")],
            weights = weights,
        ),
        StokerModelInfo(archs = archs, bundle = ctx.outputs.bundle, weights = ctx.outputs.weights),
        source,
    ]

stoker_model = rule(
    implementation = _model_impl,
    attrs = COMPILE_ATTRIBUTES | {
        "archs": attr.string_list(),
        "bundle": attr.output(mandatory = True),
        "data": attr.label_list(allow_files = True),
        "default_archs": attr.bool(),
        "deps": attr.label_list(allow_files = True, aspects = [imports_aspect]),
        "dims": attr.string_dict(),
        "exported": attr.label(allow_single_file = [".pt2"]),
        "factory": attr.string(),
        "flags": attr.string_list_dict(),
        "hot_shapes": attr.string_list(),
        "imports": attr.string_list(),
        "inputs": attr.string_dict(),
        "srcs": attr.label_list(allow_files = [".py"]),
        # With "exec", the user's C++ would be compiled twice.
        "tracer": attr.label(executable = True, cfg = "target"),
        "weights": attr.output(),
        "_archs": attr.label(default = "//:archs"),
    },
    provides = [StokerModelInfo],
    toolchains = [TOOLCHAIN_TYPE],
)
