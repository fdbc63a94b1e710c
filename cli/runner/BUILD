load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")

# The parts of `stoker verify` that need no LibTorch.
stoker_cc_library(
    name = "verification",
    srcs = [
        "comparison.cc",
        "samples.cc",
        "shapes.cc",
    ],
    hdrs = [
        "comparison.h",
        "samples.h",
        "shapes.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:program",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)

stoker_cc_binary(
    name = "stoker-runner",
    srcs = [
        "commands.h",
        "main.cc",
        "run.cc",
        "verify.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":verification",
        "//artifact:error",
        "//cli:exit_status",
        "//client/runtime",
        "@stoker_deps//:cli11",
        "@stoker_deps//:fmt",
        "@stoker_deps//:torch",
    ],
)
