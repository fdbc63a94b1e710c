"""Links a `cc_model` into the program that traces it.

This file loads no C++ rule, since every user of defs.bzl loads this file.
"""

def declare_tracer(name, library, attributes):
    """Declares `<name>.tracer`.

    Args:
      name: The `stoker_model`.
      library: The `cc_library` that defines `stoker_model()`.
      attributes: The model's other attributes.

    Returns:
      The program's label.
    """
    cc_binary = getattr(native, "cc_binary", None)
    if not cc_binary:
        fail("`cc_model` needs Bazel 7 or 8, whose C++ rules are built in.")
    shared = ["compatible_with", "target_compatible_with", "testonly"]
    cc_binary(
        name = name + ".tracer",
        srcs = [Label(":cc_model_main.cc")],
        copts = ["-std=c++20"],
        tags = ["manual"],
        visibility = ["//visibility:private"],
        deps = [library, Label("//:jit")],
        **{key: attributes[key] for key in shared if key in attributes}
    )
    return ":" + name + ".tracer"
