load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//cache_server:__subpackages__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "action_result",
    srcs = ["action_result.cc"],
    hdrs = ["action_result.h"],
    deps = [
        "//artifact:error",
        "//artifact/store:batch",
    ],
)

stoker_cc_library(
    name = "bazel_cache",
    srcs = ["bazel_cache.cc"],
    hdrs = ["bazel_cache.h"],
    deps = [
        ":action_result",
        "//artifact:digest",
        "//cache_server/http:message",
        "//cache_server/storage",
    ],
)
