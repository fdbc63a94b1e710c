load("//bazel/private:cc.bzl", "stoker_cc_library")
load("//bazel/private:embed.bzl", "stoker_embed")

stoker_embed(
    name = "device_code",
    files = {
        "device/memory.cuh": "kMemory",
        "device/numbers.cuh": "kNumbers",
        "device/reduce.cuh": "kReduce",
    },
    namespace = "stoker::compiler",
)

stoker_cc_library(
    name = "codegen",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//compiler:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":device_code",
        "//artifact:bundle",
        "//artifact:digest",
        "//artifact:error",
        "//artifact:overloaded",
        "//compiler/fusion",
        "//compiler/graph",
        "@stoker_deps//:fmt",
    ],
)
