load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")

stoker_cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        "//artifact:error",
        "//cli:command",
        "@stoker_deps//:fmt",
    ],
)

# The parts of `stoker verify` and `stoker bench` that need no LibTorch.
stoker_cc_library(
    name = "verification",
    srcs = [
        "comparison.cc",
        "excerpt.cc",
        "samples.cc",
        "shapes.cc",
        "timings.cc",
    ],
    hdrs = [
        "comparison.h",
        "excerpt.h",
        "samples.h",
        "shapes.h",
        "timings.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:program",
        "//cli:named_sizes",
        "//client/runtime:core",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)

stoker_cc_binary(
    name = "stoker-runner",
    srcs = [
        "bench.cc",
        "commands.h",
        "compare_values.cc",
        "compare_values.h",
        "diagnosis.cc",
        "diagnosis.h",
        "libtorch.cc",
        "main.cc",
        "run.cc",
        "sampled_model.cc",
        "sampled_model.h",
        "verify.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":arguments",
        ":verification",
        "//artifact:error",
        "//artifact:file",
        "//cli:command",
        "//cli:exit_status",
        "//client/release:open_model",
        "//client/runtime",
        "@stoker_deps//:fmt",
        "@stoker_deps//:torch",
    ],
)
