load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    ":__subpackages__",
    "//benchmarks:__subpackages__",
    "//cli/serve:__pkg__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "cache_server",
    srcs = ["cache_server.cc"],
    hdrs = ["cache_server.h"],
    deps = [
        "//cache_server/api",
        "//cache_server/http:server",
        "//cache_server/operation",
        "//cache_server/storage",
        "//cache_server/storage:backends",
    ],
)

stoker_cc_library(
    name = "content",
    hdrs = ["content.h"],
)

stoker_cc_library(
    name = "entry_cache",
    srcs = ["entry_cache.cc"],
    hdrs = ["entry_cache.h"],
    deps = [
        "//artifact:error",
        "//artifact/store:batch",
        "//cache_server/storage",
    ],
)
