"""The programs that the rules run."""

load(":imports.bzl", "files_of", "imported_folders", "imports_aspect", "search_path")

TOOLCHAIN_TYPE = Label("//bazel:toolchain_type")

# For each program that loads LibTorch. LLVM's OpenMP registers in /dev/shm by process ID, and
# sandboxes reuse those. So it takes an action beside this one for a second copy of itself, and aborts.
LIBTORCH_ENV = {"KMP_DUPLICATE_LIB_OK": "TRUE"}

def _python(ctx, packages):
    if ctx.attr.python and ctx.attr.python_target:
        fail("Set `python` or `python_target`, not both.")
    if ctx.attr.python and not ctx.attr.python.startswith("/"):
        fail("`python` is \"{}\". Give an absolute path.".format(ctx.attr.python))
    program = ctx.executable.python_target
    if not program and not ctx.attr.python:
        return None
    capture = ctx.attr._capture.label
    files = depset(ctx.files._capture, transitive = [packages])
    folders = [(capture.workspace_name, "lib/python")] + imported_folders(ctx.attr.python_deps).to_list()
    targets = [ctx.attr.python_target] if program else []
    return struct(
        files = depset(transitive = [files, files_of(targets)]),
        program = struct(
            in_action = program.path if program else ctx.attr.python,
            in_runfiles = "./" + program.short_path if program else ctx.attr.python,
        ),
        search_path = search_path(files, folders),
        tools = [target[DefaultInfo].files_to_run for target in targets],
    )

def _stoker_toolchain_impl(ctx):
    packages = files_of(ctx.attr.python_deps)

    # PyTorch's CUDA builds depend on a package that has NVRTC.
    from_pip = [file for file in packages.to_list() if file.basename.startswith("libnvrtc")]
    return [platform_common.ToolchainInfo(
        nvrtc = ctx.files.nvrtc or from_pip,
        python = _python(ctx, packages),
        stoker = ctx.file._stoker,
        stoker_files = depset([ctx.file._stoker] + ctx.files._libraries),
    )]

stoker_toolchain = rule(
    doc = "A toolchain of type `@stoker//bazel:toolchain_type`.",
    implementation = _stoker_toolchain_impl,
    attrs = {
        "nvrtc": attr.label_list(
            doc = "libnvrtc.so.13 and its builtins. By default, those among `python_deps`.",
            allow_files = True,
        ),
        "python": attr.string(doc = "The absolute path of Python 3.12 or newer."),
        "python_deps": attr.label_list(
            doc = "Packages and files for every action that runs Python.",
            allow_files = True,
            aspects = [imports_aspect],
        ),
        "python_target": attr.label(
            doc = "An interpreter that Bazel provides, in place of `python`.",
            allow_files = True,
            cfg = "exec",
            executable = True,
        ),
        "_capture": attr.label(default = "@stoker_installation//:capture"),
        "_libraries": attr.label(default = "@stoker_installation//:command_libraries"),
        "_stoker": attr.label(default = "@stoker_installation//:bin/stoker", allow_single_file = True),
    },
)
