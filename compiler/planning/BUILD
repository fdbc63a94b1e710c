load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "planning",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//compiler:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:bundle",
        "//artifact:program",
        "//compiler/capture:operator_effects",
        "//compiler/codegen",
        "//compiler/folding",
        "//compiler/fusion",
        "//compiler/graph",
        "//compiler/lowering",
    ],
)
