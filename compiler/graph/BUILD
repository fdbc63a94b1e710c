load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//compiler:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:error",
        "//artifact:overloaded",
        "//artifact:program",
        "@stoker_deps//:fmt",
    ],
)
