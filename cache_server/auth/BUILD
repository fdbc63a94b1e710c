load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "auth",
    srcs = ["tokens.cc"],
    hdrs = ["tokens.h"],
    visibility = [
        "//cache_server:__subpackages__",
        "//cli:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:digest",
        "//artifact:error",
        "//artifact/store:batch",
        "//artifact/store:settings_text",
        "//artifact/store:store_directory",
    ],
)
