load("//bazel/private:cc.bzl", "stoker_cc_library")

# Finds the user's LibTorch, and a runtime that fits it. It does not link LibTorch.
stoker_cc_library(
    name = "libtorch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//cli:__subpackages__"],
    deps = [
        "//artifact:error",
        "//artifact:file",
        "//artifact/host:places",
        "//artifact/host:process",
        "//cli:command",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
