"""@stoker_host: the default toolchain, from this machine's Python and NVRTC."""

load(":installation_repository.bzl", "INSTALLATION_ATTRIBUTES", "ask_stoker")

_BUILD = """\
load("{definitions}", "stoker_toolchain")

stoker_toolchain(
    name = "tools",
    nvrtc = glob(["nvrtc/*"], allow_empty = True),
    python = {python},
    python_deps = {python_deps},
    python_target = {python_target},
    visibility = ["//visibility:public"],
)
"""

_NVRTC = "libnvrtc.so.13"

def _chosen_python(ctx):
    path = ctx.getenv("STOKER_PYTHON") or ctx.attr.python
    return path if path.startswith("/") or not path else "{}/{}".format(ctx.workspace_root, path)

def _default_python(ctx):
    pinned = ctx.getenv("STOKER_ENVIRONMENT")
    ctx.getenv("PATH")
    return pinned + "/bin/python" if pinned else str(ctx.which("python3") or "")

def _describe(ctx, python):
    """Has Bazel fetch this repository again when a package comes, goes or changes its version."""
    result = ctx.execute([python, "-I", ctx.path(Label(":describe_python.py"))])
    if result.return_code != 0:
        return None
    description = json.decode(result.stdout)
    for folder in description["folders"]:
        ctx.path(folder).readdir(watch = "yes")
    for file in description["watched"]:
        ctx.watch(file)
    return description

def _objection(ctx, description):
    if not description:
        return "does not run"
    if description["version"] < [3, 12]:
        return "is Python {}.{}".format(*description["version"])
    if not (description["torch"] and description["has_safetensors"] or ctx.attr.python_deps):
        return "lacks safetensors" if description["torch"] else "lacks torch"
    return None

def _find_python(ctx):
    """Returns an interpreter and its description, unless it will not do."""
    if "none" == (ctx.getenv("STOKER_PYTHON") or ctx.attr.python):
        return "", {}
    chosen = _chosen_python(ctx)
    python = chosen or ("" if ctx.attr.python_target else _default_python(ctx))
    description = _describe(ctx, python) if python else None
    objection = _objection(ctx, description)
    if chosen and objection:
        fail(("{} is {}, which {}. Stoker needs Python 3.12 or newer, with torch and safetensors.")
            .format("STOKER_PYTHON" if ctx.getenv("STOKER_PYTHON") else "`python`", chosen, objection))

    # Only a model with a factory, or a test, needs Python. Those report that there is none.
    return ("", {}) if objection else (python, description)

def _link_nvrtc(ctx, with_python):
    """Python's own copy comes first, since the workspace's requirements pin it."""
    for variable in ["CONDA_PREFIX", "CUDA_HOME", "LD_LIBRARY_PATH", "VIRTUAL_ENV"]:
        ctx.getenv(variable)
    if with_python and not ctx.getenv("STOKER_NVRTC"):
        library = ctx.path(with_python)
    else:
        result = ask_stoker(ctx, "nvrtc")
        if result.return_code != 0:
            if ctx.getenv("STOKER_NVRTC"):
                fail(result.stderr)
            return
        library = ctx.path(result.stdout.strip())
    builtins = [f for f in library.dirname.readdir(watch = "yes") if f.basename.startswith("libnvrtc-builtins.so.")]
    ctx.symlink(library, "nvrtc/" + _NVRTC)
    for file in builtins:
        ctx.symlink(file, "nvrtc/" + file.basename)

def _host_impl(ctx):
    python, description = _find_python(ctx)
    _link_nvrtc(ctx, description.get("nvrtc"))

    # An input of each action that runs Python, standing for the packages that it may import.
    ctx.file("python_packages.txt", "\n".join(description.get("identity", [])), executable = False)
    ctx.file("torch.txt", description.get("torch") or "", executable = False)
    target = None if python else ctx.attr.python_target
    ctx.file("BUILD", _BUILD.format(
        definitions = Label(":toolchain.bzl"),
        python = repr(python),
        python_deps = [str(label) for label in ctx.attr.python_deps] + ["python_packages.txt"],
        python_target = repr(str(target)) if target else None,
    ))

host_repository = repository_rule(
    implementation = _host_impl,
    attrs = INSTALLATION_ATTRIBUTES | {
        "python": attr.string(),
        "python_deps": attr.label_list(),
        "python_target": attr.label(),
    },
    local = True,
)
