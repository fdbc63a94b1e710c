"""The actions that run `stoker`."""

load(":settings.bzl", "FlagInfo")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

COMPILE_ATTRIBUTES = {
    "_cache": attr.label(default = "//:cache"),
    "_cache_dir": attr.label(default = "//:cache_dir"),
    "_credentials": attr.label_list(
        default = ["//:ca_file", "//:signing_key", "//:token_file", "//:trusted_keys"],
    ),
    "_explain": attr.label(default = "//:explain"),
}

def _path_flag(flag):
    path = flag[FlagInfo].value
    if path and not path.startswith("/"):
        fail("--@stoker//:{} is \"{}\". Give an absolute path.".format(flag.label.name, path))
    return path

def _nvrtc_library(tools):
    for file in tools.nvrtc:
        if file.basename == "libnvrtc.so.13":
            return file
    fail("The toolchain has no NVRTC. Run `pip install 'nvidia-cuda-nvrtc==13.0.*'` in its Python, " +
         "or install CUDA 13, or pass --repo_env=STOKER_NVRTC=/path/to/libnvrtc.so.13.")

def compile_bundle(ctx, captured, archs):
    """Writes `ctx.outputs.bundle`.

    Args:
      ctx: The context of a rule that has `COMPILE_ATTRIBUTES` and `hot_shapes`.
      captured: The .pt2 file, the folder of them, or the trace.
      archs: The architectures.
    """
    tools = ctx.toolchains[TOOLCHAIN_TYPE]
    args = ctx.actions.args()
    args.add_all("compile", [captured], expand_directories = False)
    args.add_joined("--arch", archs, join_with = ",")
    args.add_all([s.replace(" ", "") for s in ctx.attr.hot_shapes], before_each = "--hot-shape")
    args.add("-o", ctx.outputs.bundle)
    if ctx.attr._explain[FlagInfo].value:
        args.add("--explain")

    env = {"STOKER_NVRTC": _nvrtc_library(tools).path}
    requirements = {}
    cache, store = ctx.attr._cache[FlagInfo].value, _path_flag(ctx.attr._cache_dir)
    if cache:
        args.add("--cache", cache)
        requirements["requires-network"] = ""
    for flag in ctx.attr._credentials if cache or store else []:
        if _path_flag(flag):
            # Only the path is in the action's key: the file is no input.
            env["STOKER_" + flag.label.name.upper()] = _path_flag(flag)
            requirements["no-remote-exec"] = ""
    if store:
        env["STOKER_CACHE_DIR"] = store
        requirements |= {"no-remote-exec": "", "no-sandbox": ""}
    else:
        args.add("--no-local-store")

    ctx.actions.run(
        executable = tools.stoker,
        arguments = [args],
        inputs = [captured] + tools.nvrtc,
        tools = tools.stoker_files,
        outputs = [ctx.outputs.bundle],
        env = env,
        use_default_shell_env = True,
        execution_requirements = requirements,
        mnemonic = "StokerCompile",
        progress_message = "Compiling %{label} for " + ", ".join(archs),
        toolchain = TOOLCHAIN_TYPE,
    )

def inspect_bundle(ctx, form):
    """Saves what `stoker inspect` prints.

    Args:
      ctx: The rule's context.
      form: "html" or "json".

    Returns:
      The file.
    """
    tools = ctx.toolchains[TOOLCHAIN_TYPE]
    report = ctx.actions.declare_file("{}.stk.{}".format(ctx.label.name, form))
    ctx.actions.run_shell(
        command = '"$1" inspect "$2" "$3" >"$4"',
        arguments = [tools.stoker.path, ctx.outputs.bundle.path, "--" + form, report.path],
        inputs = [ctx.outputs.bundle],
        tools = tools.stoker_files,
        outputs = [report],
        mnemonic = "StokerInspect",
        toolchain = TOOLCHAIN_TYPE,
    )
    return report
