load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "fusion",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//compiler:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:error",
        "//artifact:overloaded",
        "//compiler/graph",
        "@stoker_deps//:fmt",
    ],
)
