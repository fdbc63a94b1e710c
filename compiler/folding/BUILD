load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "folding",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//compiler:__subpackages__"],
    deps = [
        "//artifact:overloaded",
        "//artifact:program",
        "//compiler/capture:operator_effects",
        "//compiler/graph",
    ],
)
