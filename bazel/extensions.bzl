"""Stoker's module extension. docs/bazel-rules.md is its manual.

    stoker = use_extension("@stoker//bazel:extensions.bzl", "stoker")
    stoker.toolchain(python = ".venv/bin/python")
"""

load(":repositories.bzl", "stoker_repositories")

_ATTRIBUTES = {
    "libtorch": attr.label(doc = "Any file at the top of a LibTorch or of a `torch` package."),
    "python": attr.string(doc = "An interpreter's path, absolute or from the workspace's root."),
    "python_deps": attr.label_list(doc = "Packages for every model, such as @pypi//torch."),
    "python_target": attr.label(doc = "An interpreter that Bazel provides, in place of `python`."),
}

def _stoker_impl(ctx):
    # Which Python a machine has is not for a dependency to say.
    tags = [tag for module in ctx.modules if module.is_root for tag in module.tags.toolchain]
    if len(tags) > 1:
        fail("Call `stoker.toolchain` once. To add others, register a `stoker_toolchain`.")
    settings = {name: getattr(tag, name) for tag in tags for name in _ATTRIBUTES}
    stoker_repositories(register_toolchain = False, **settings)
    return ctx.extension_metadata(reproducible = True)

stoker = module_extension(
    implementation = _stoker_impl,
    tag_classes = {"toolchain": tag_class(attrs = _ATTRIBUTES)},
)
