load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "nvrtc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    visibility = [
        "//cli:__subpackages__",
        "//compiler:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:architecture",
        "//artifact:digest",
        "//artifact:error",
        "//artifact:file",
        "//artifact/host:places",
        "@stoker_deps//:cuda_headers",
        "@stoker_deps//:fmt",
    ],
)
