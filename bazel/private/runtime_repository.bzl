"""@stoker_runtime: a Stoker whose runtime fits the workspace's LibTorch, and that LibTorch.

It may take minutes to build, so it stands apart: only what runs a model has Bazel fetch it.
"""

load(":installation_repository.bzl", "INSTALLATION_ATTRIBUTES", "ask_stoker", "link_tree")
load(":shell.bzl", "quote")

_BUILD = """\
package(default_visibility = ["//visibility:public"])

exports_files(["stoker"])

filegroup(
    name = "files",
    srcs = {files},
)
"""

# These are packages of their own, so that only their users load another ruleset.
_CC_BUILD = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

[
    cc_library(
        name = name,
        srcs = [library] + glob(["*-stoker.so*"]),
        hdrs = glob(["include/**/*.h"]),
        includes = ["include", "include/torch/csrc/api/include"],
        linkopts = {linkopts},
        visibility = ["//visibility:public"],
    )
    for name, library in [("runtime", "libstoker.so"), ("jit", "libstoker_jit.so")]
]
"""

_PYTHON_BUILD = """\
load("@rules_python//python:defs.bzl", "py_library")

py_library(
    name = "python",
    srcs = glob(["**/*.py"]),
    data = glob(["*.dist-info/*"]) + ["//:files"],
    imports = ["."],
    visibility = ["//visibility:public"],
)
"""

_COMMAND = """\
#!/bin/sh
{settings}exec "$(dirname "$0")/bin/stoker" "$@"
"""

_TORCH_HEADERS = ["ATen", "c10", "caffe2", "fmt", "torch"]

def _chosen_libtorch(ctx):
    if ctx.getenv("STOKER_TORCH"):
        return ctx.getenv("STOKER_TORCH")
    if ctx.attr.libtorch:
        return str(ctx.path(ctx.attr.libtorch).dirname)
    ctx.watch(ctx.path(ctx.attr._python_packages))
    return ctx.read(ctx.attr._python_torch)

def _write_cc_package(ctx, files, report):
    # The other libraries are the command's, and need a newer libstdc++ than the system may have.
    needed = json.decode(ctx.read(ctx.attr._recipe))["libraries"]
    for file in files:
        folder, _, name = file.rpartition("/")
        if folder == "include/stoker":
            ctx.symlink(file, "cc/" + file)
        elif folder == "lib" or (folder == "lib/stoker" and file in needed):
            ctx.symlink(file, "cc/" + name)
    for folder in _TORCH_HEADERS:
        if ctx.path(report["torch_headers"]).get_child(folder).exists:
            ctx.symlink(report["torch_headers"] + "/" + folder, "cc/include/" + folder)

    # LibTorch finds its own libraries relative to where it really is, so it is linked there.
    # PyPI's exports a std::filesystem of its own, which crashes code that finds it first.
    # And libtorch.so, which nothing refers to, is what loads the CUDA half.
    libraries = report["torch_libraries"]
    ctx.file("cc/BUILD", _CC_BUILD.format(linkopts = [
        quote("-L" + libraries),
        quote("-Wl,-rpath," + libraries),
        "-Wl,--push-state,--no-as-needed,-lstdc++,-ltorch,-ltorch_cpu,-lc10,--pop-state",
    ]))

def _runtime_impl(ctx):
    libtorch = _chosen_libtorch(ctx)
    ctx.report_progress("Building Stoker's runtime for your PyTorch, if it has none")
    result = ask_stoker(ctx, "build-runtime", "--json", *(["--torch", libtorch] if libtorch else []))
    if result.return_code == 0:
        report = json.decode(result.stdout)
        files = link_tree(ctx, report["prefix"])
        _write_cc_package(ctx, files, report)
    elif libtorch:
        fail(result.stderr)
    else:
        # PyTorch may yet come from `python_deps`, and then a test builds what it needs.
        files = link_tree(ctx, ctx.path(ctx.attr._stoker).realpath.dirname.dirname)
        ctx.file("cc/BUILD", "fail({})".format(repr(result.stderr)))

    settings = "export STOKER_TORCH={}\n".format(quote(libtorch)) if libtorch else ""
    ctx.file("stoker", _COMMAND.format(settings = settings))
    ctx.file("lib/python/BUILD", _PYTHON_BUILD)
    ctx.file("BUILD", _BUILD.format(files = [f for f in files if not f.startswith("lib/python/")]))

runtime_repository = repository_rule(
    implementation = _runtime_impl,
    attrs = INSTALLATION_ATTRIBUTES | {
        "libtorch": attr.label(),
        "_python_packages": attr.label(default = "@stoker_host//:python_packages.txt"),
        "_python_torch": attr.label(default = "@stoker_host//:torch.txt"),
    },
    local = True,
)
