load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "serve",
    srcs = ["serve.cc"],
    hdrs = ["serve.h"],
    visibility = [
        "//cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:error",
        "//cache_server:api",
        "//cache_server/http:server",
        "//cache_server/storage:disk_storage",
    ],
)
