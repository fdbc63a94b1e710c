load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//compiler:__subpackages__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "operator_effects",
    srcs = ["operator_effects.cc"],
    hdrs = ["operator_effects.h"],
    deps = ["//artifact:program"],
)

stoker_cc_library(
    name = "source_location",
    srcs = ["source_location.cc"],
    hdrs = ["source_location.h"],
    deps = ["//artifact:bundle"],
)

stoker_cc_library(
    name = "pt2_reader",
    srcs = [
        "graph_reader.cc",
        "graph_reader.h",
        "graph_reader_floats.cc",
        "graph_reader_nodes.cc",
        "graph_reader_regions.cc",
        "input_paths.cc",
        "input_paths.h",
        "pt2_reader.cc",
        "symbol_table.cc",
        "symbol_table.h",
    ],
    hdrs = ["pt2_reader.h"],
    deps = [
        ":operator_effects",
        ":source_location",
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:json_text",
        "//artifact:program",
        "//artifact:pt2_archive",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
