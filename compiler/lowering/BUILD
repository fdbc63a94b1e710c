load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "lowering",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//compiler:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:overloaded",
        "//compiler/capture:operator_effects",
        "//compiler/capture:source_location",
        "//compiler/graph",
    ],
)
