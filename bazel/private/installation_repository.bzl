"""@stoker_installation: the release archive's own programs, an installed Stoker, or one built here."""

_RECIPE = "share/stoker/runtime/recipe.json"
_SOURCES = ["artifact", "bazel", "cache_server", "cli", "client", "compiler", "distribution", "scripts"]
_BUILD_SECONDS = 3 * 3600

_BUILD = """\
package(default_visibility = ["//visibility:public"])

exports_files(["bin/stoker"])

filegroup(
    name = "command_libraries",
    srcs = glob(["lib/stoker/**/*.so*"]),
)

filegroup(
    name = "capture",
    srcs = glob(["lib/python/stoker_capture/*.py"]),
)
"""

def link_tree(ctx, prefix):
    """Links to each file of an installed tree, and fetches again when that tree changes.

    Args:
      ctx: A repository rule's context.
      prefix: The tree's top folder.

    Returns:
      The files' paths in the tree.
    """
    files = json.decode(ctx.read("{}/{}".format(prefix, _RECIPE), watch = "yes"))["files"]
    for file in files:
        ctx.symlink("{}/{}".format(prefix, file), file)
    return files

def _is_installed(ctx, prefix):
    return ctx.path("{}/{}".format(prefix, _RECIPE)).exists

def _build_from_source(ctx, module):
    """Stoker has a pinned compiler and libraries, which must not become the workspace's own."""
    for folder in _SOURCES:
        ctx.watch_tree(module.get_child(folder))
    ctx.watch(module.get_child("environment.yml"))
    ctx.report_progress("Building Stoker from source, which takes minutes the first time")
    dev = module.get_child("dev")
    result = ctx.execute([dev, "install", ctx.path(".")], timeout = _BUILD_SECONDS)
    ctx.execute([dev, "bazel", "shutdown"], working_directory = str(module))
    if result.return_code != 0:
        fail("Stoker did not build from source. Its release archive needs no build.\n" +
             result.stderr[-4000:])

def _installation_impl(ctx):
    module = ctx.path(Label("//:MODULE.bazel")).realpath.dirname
    prefix = ctx.getenv("STOKER_PREFIX")
    if prefix:
        if not prefix.startswith("/") or not _is_installed(ctx, prefix):
            fail("STOKER_PREFIX is {}, which is not the absolute path of an installed Stoker.".format(prefix))
        link_tree(ctx, prefix)
    elif _is_installed(ctx, module):
        link_tree(ctx, module)
    else:
        _build_from_source(ctx, module)
    ctx.file("BUILD", _BUILD)

installation_repository = repository_rule(implementation = _installation_impl)

def ask_stoker(ctx, *arguments):
    """Runs the installed `stoker`, for a repository that depends on its answer.

    Args:
      ctx: The context of a rule that has `INSTALLATION_ATTRIBUTES`.
      *arguments: The command's.

    Returns:
      What `ctx.execute` does.
    """
    ctx.watch(ctx.path(ctx.attr._recipe))
    return ctx.execute([ctx.path(ctx.attr._stoker)] + list(arguments), timeout = _BUILD_SECONDS)

INSTALLATION_ATTRIBUTES = {
    "_recipe": attr.label(default = "@stoker_installation//:" + _RECIPE),
    "_stoker": attr.label(default = "@stoker_installation//:bin/stoker"),
}
