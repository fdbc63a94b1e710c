load("//bazel/private:cc.bzl", "stoker_cc_library", "stoker_cc_test")

stoker_cc_library(
    name = "fixtures",
    testonly = True,
    srcs = ["fixtures.cc"],
    hdrs = ["fixtures.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//artifact:error",
        "//cache_server:api",
        "//cache_server/http:server",
        "//cache_server/storage:disk_storage",
    ],
)

stoker_cc_test(
    name = "server_test",
    srcs = [
        "api_test.cc",
        "http_test.cc",
        "serve_test.cc",
    ],
    deps = [
        ":fixtures",
        "//artifact:compression",
        "//artifact:error",
        "//artifact:file",
        "//cache_server/http:server",
        "//cli/serve",
        "//client/cache:server_client",
        "//tests/artifact/store:fixtures",
    ],
)
