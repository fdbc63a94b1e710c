load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "compiler",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//cli:__subpackages__",
        "//client/jit:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:bundle",
        "//artifact:cache",
        "//artifact:error",
        "//compiler/capture:pt2_reader",
        "//compiler/capture:source_location",
        "//compiler/codegen",
        "//compiler/folding",
        "//compiler/fusion",
        "//compiler/graph",
        "//compiler/lowering",
        "//compiler/nvrtc",
        "//compiler/planning",
        "@stoker_deps//:fmt",
    ],
)
