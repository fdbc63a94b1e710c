"""@stoker_host: the default toolchain, from an installed Stoker or else from source."""

_BUILD = """\
load("{definitions}", "stoker_toolchain")

stoker_toolchain(
    name = "tools",
    capture_env = {capture_env},
    compile_env = {compile_env},
    python = "{python}",
    runtime = {runtime},
    stoker = "{stoker}",
    visibility = ["//visibility:public"],
)
"""

# A package of its own, so that only those who use C++ load its rules.
_CC_INSTALLED = """\
cc_library(
    name = "jit",
    srcs = ["libstoker_jit.so"],
    hdrs = glob(["include/stoker/*.h"]),
    includes = ["include"],
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

_CC_FROM_SOURCE = """\
alias(
    name = "jit",
    actual = "{library}",
    visibility = ["//visibility:public"],
)
"""

_INSTALLED = ["bin/stoker", "libexec/stoker/stoker-runner", "lib/libstoker_sim.so"]

_PROBE = """
import importlib.metadata, sys
assert sys.version_info >= (3, 12), "Python is older than 3.12"
importlib.metadata.version("safetensors")
print(importlib.metadata.version("torch"), end="")
"""

def _python(ctx):
    environment = ctx.os.environ.get("STOKER_ENVIRONMENT")
    default = environment + "/bin/python" if environment else ctx.which("python3")
    return str(ctx.os.environ.get("STOKER_PYTHON") or default)

def _link_installed(ctx, prefix):
    for file in _INSTALLED:
        if not prefix.startswith("/") or not ctx.path(prefix + "/" + file).exists:
            fail(("STOKER_PREFIX is {}, which holds no {}. Give the absolute path that " +
                  "`./dev install` was given.").format(prefix, file))
        ctx.symlink(prefix + "/" + file, file)
    return _INSTALLED

def _write_cc_package(ctx, prefix):
    if not prefix:
        ctx.file("cc/BUILD", _CC_FROM_SOURCE.format(library = Label("//client/jit")))
        return
    ctx.symlink(prefix + "/lib/libstoker_jit.so", "cc/libstoker_jit.so")
    ctx.symlink(prefix + "/include/stoker", "cc/include/stoker")

    # With a toolchain of the user's own, their library brings LibTorch.
    pinned = ctx.os.environ.get("STOKER_ENVIRONMENT")
    ctx.file("cc/BUILD", _CC_INSTALLED.format(linkopts = ["-ltorch_cpu", "-lc10"] if pinned else []))

def _host_impl(ctx):
    prefix = ctx.os.environ.get("STOKER_PREFIX")
    if prefix:
        tools = _link_installed(ctx, prefix)
    else:
        tools = [str(Label("//cli:stoker")), str(Label("//bazel:runtime"))]
    _write_cc_package(ctx, prefix)

    # Only a model with a factory, or a test, needs Python; those report what it lacks.
    python = _python(ctx)
    probe = ctx.execute([python, "-c", _PROBE])
    nvrtc = ctx.os.environ.get("STOKER_NVRTC")
    ctx.file("BUILD", _BUILD.format(
        definitions = Label(":toolchain.bzl"),
        # Nothing reads this variable. It puts PyTorch's version into the actions' keys.
        capture_env = {"STOKER_TORCH_VERSION": probe.stdout},
        compile_env = {"STOKER_NVRTC": nvrtc} if nvrtc else {},
        python = python if probe.return_code == 0 else "",
        runtime = tools[1:],
        stoker = tools[0],
    ))

host = repository_rule(
    implementation = _host_impl,
    environ = ["STOKER_ENVIRONMENT", "STOKER_NVRTC", "STOKER_PREFIX", "STOKER_PYTHON"],
    local = True,
)
