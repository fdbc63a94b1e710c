load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "api",
    srcs = [
        "api.cc",
        "metrics.cc",
    ],
    hdrs = [
        "api.h",
        "metrics.h",
    ],
    visibility = [
        "//cli/serve:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:error",
        "//artifact/store:batch",
        "//artifact/store:store_directory",
        "//cache_server/http:router",
        "//cache_server/storage",
    ],
)
