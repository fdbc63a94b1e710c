"""Builds the installed programs, and lists what it takes to build them against another LibTorch."""

# buildifier: disable=native-cc-info
_CcInfo = CcInfo
_LIBTORCH = Label("@stoker_deps//:torch")
_EDGES = ["deps", "implementation_deps"]

_PartsInfo = provider(
    "What a C++ target and its dependencies are made of.",
    fields = {
        "headers": "A depset of all their headers.",
        "objects": "A depset of the objects of those that do not depend on LibTorch.",
        "sources": "A depset of the sources of those that do.",
        "uses_libtorch": "Whether this target does.",
    },
)

def _own_objects(target):
    inputs = target[_CcInfo].linking_context.linker_inputs.to_list()
    libraries = [library for one in inputs if one.owner == target.label for library in one.libraries]
    return [file for library in libraries for file in library.pic_objects]

def _parts_impl(target, ctx):
    below = [dep[_PartsInfo] for edge in _EDGES for dep in getattr(ctx.rule.attr, edge, []) if _PartsInfo in dep]
    uses_libtorch = target.label == _LIBTORCH or any([parts.uses_libtorch for parts in below])
    files = [file for kind in ("srcs", "hdrs") for file in getattr(ctx.rule.files, kind, []) if file.is_source]
    return [_PartsInfo(
        headers = depset(
            [file for file in files if file.extension == "h"],
            transitive = [parts.headers for parts in below],
        ),
        objects = depset(
            [] if uses_libtorch or _CcInfo not in target else _own_objects(target),
            transitive = [parts.objects for parts in below],
        ),
        sources = depset(
            [file for file in files if uses_libtorch and file.extension == "cc"],
            transitive = [parts.sources for parts in below],
        ),
        uses_libtorch = uses_libtorch,
    )]

_parts = aspect(implementation = _parts_impl, attr_aspects = _EDGES)

def _paths(files):
    return sorted([file.path for file in files.to_list()])

def _inventory_impl(ctx):
    programs, rebuilt = {}, []
    for target, folder in ctx.attr.programs.items():
        file = target[DefaultInfo].files.to_list()[0]
        parts = target[_PartsInfo]
        programs[folder + "/" + file.basename] = {"file": file.path, "sources": _paths(parts.sources)}
        if parts.uses_libtorch:
            rebuilt.append(parts)
    objects = depset(transitive = [parts.objects for parts in rebuilt])
    listing = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(listing, json.encode({
        "headers": _paths(depset(transitive = [parts.headers for parts in rebuilt])),
        "objects": _paths(objects),
        "programs": programs,
    }))
    return [DefaultInfo(files = depset([listing] + ctx.files.programs, transitive = [objects]))]

inventory = rule(
    implementation = _inventory_impl,
    attrs = {
        "programs": attr.label_keyed_string_dict(
            doc = "Each program's folder in an installed tree.",
            aspects = [_parts],
        ),
    },
)
