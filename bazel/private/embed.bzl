"""Embeds files in a binary, so that device code can live in real headers."""

load(":cc.bzl", "stoker_cc_library")

def stoker_embed(name, namespace, files, **kwargs):
    """A library whose header, `<package>/<name>.h`, declares a `std::string_view` per file.

    Args:
      name: The library, and its header's stem.
      namespace: The C++ namespace of the constants.
      files: Maps each file's label to its constant's name.
      **kwargs: Passed to the library.
    """
    script = Label(":embed.sh")
    header, source = name + ".h", name + ".cc"
    arguments = ["$(execpath %s)" % label for label in (script, header, source)]
    arguments += [native.package_name() + "/" + header, namespace]
    arguments += ["$(execpath %s) %s" % entry for entry in files.items()]
    native.genrule(
        name = name + "_sources",
        srcs = files.keys(),
        outs = [header, source],
        cmd = " ".join(arguments),
        tools = [script],
    )
    stoker_cc_library(name = name, srcs = [source], hdrs = [header], **kwargs)
