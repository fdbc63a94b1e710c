load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")

stoker_cc_library(
    name = "exit_status",
    srcs = ["exit_status.cc"],
    hdrs = ["exit_status.h"],
    visibility = [":__subpackages__"],
    deps = ["//artifact:error"],
)

stoker_cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//artifact:overloaded",
        "@stoker_deps//:cli11",
    ],
)

stoker_cc_library(
    name = "named_sizes",
    srcs = ["named_sizes.cc"],
    hdrs = ["named_sizes.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//artifact:error",
        "@stoker_deps//:fmt",
    ],
)

# What the reports read out of a bundle.
stoker_cc_library(
    name = "bundle_facts",
    srcs = [
        "example_shape.cc",
        "graph_nodes.cc",
        "kernel_uses.cc",
        "plan_summary.cc",
    ],
    hdrs = [
        "example_shape.h",
        "graph_nodes.h",
        "kernel_uses.h",
        "plan_summary.h",
    ],
    visibility = [":__subpackages__"],
    deps = [
        ":named_sizes",
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:overloaded",
        "//client/simulator:image",
        "//compiler",
        "@stoker_deps//:fmt",
    ],
)

stoker_cc_binary(
    name = "stoker",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "command.*",
            "example_shape.*",
            "exit_status.*",
            "graph_nodes.*",
            "kernel_uses.*",
            "named_sizes.*",
            "plan_summary.*",
        ],
    ),
    visibility = ["//visibility:public"],
    deps = [
        ":bundle_facts",
        ":command",
        ":exit_status",
        ":named_sizes",
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:file",
        "//artifact:json_text",
        "//artifact/store:batch",
        "//artifact/store:settings_text",
        "//cache_server/auth",
        "//cli/doctor",
        "//cli/explain",
        "//cli/fleet",
        "//cli/libtorch",
        "//cli/page",
        "//cli/release",
        "//cli/runner:arguments",
        "//cli/serve",
        "//client/cache",
        "//client/release:open_model",
        "//compiler",
        "//compiler/capture/tracer:trace_file",
        "//compiler/nvrtc",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
