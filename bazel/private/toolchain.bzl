"""The programs that the rules run."""

TOOLCHAIN_TYPE = Label("//bazel:toolchain_type")

# For each program that loads LibTorch. LLVM's OpenMP registers in /dev/shm by process ID, and
# sandboxes reuse those. So it takes an action beside this one for a second copy of itself, and aborts.
LIBTORCH_ENV = {"KMP_DUPLICATE_LIB_OK": "TRUE"}

def _stoker_toolchain_impl(ctx):
    runtime = ctx.runfiles(files = [ctx.file.stoker] + ctx.files.runtime)
    return [platform_common.ToolchainInfo(
        stoker = ctx.file.stoker,
        runtime = runtime.merge_all([t[DefaultInfo].default_runfiles for t in ctx.attr.runtime]),
        python = ctx.attr.python,
        capture = ctx.files._capture,
        capture_env = ctx.attr.capture_env,
        compile_env = ctx.attr.compile_env,
    )]

stoker_toolchain = rule(
    doc = "A toolchain of type `@stoker//bazel:toolchain_type`.",
    implementation = _stoker_toolchain_impl,
    attrs = {
        "capture_env": attr.string_dict(doc = "Environment variables for Python."),
        "compile_env": attr.string_dict(doc = "Environment variables for `stoker compile`."),
        "python": attr.string(
            doc = "The absolute path of Python 3.12 or newer, with torch and safetensors.",
            mandatory = True,
        ),
        "runtime": attr.label_list(doc = "What `stoker run` needs.", allow_files = True),
        # A build runs this program and so does a test. With cfg = "exec", a Stoker that is built
        # from source would be compiled twice.
        "stoker": attr.label(doc = "The command.", allow_single_file = True, mandatory = True),
        "_capture": attr.label(default = "//compiler/capture/python"),
    },
)
