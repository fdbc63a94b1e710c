load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "releases",
    srcs = [
        "releases.cc",
        "turn.cc",
    ],
    hdrs = [
        "releases.h",
        "turn.h",
    ],
    visibility = [
        "//cache_server:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact/release",
        "//cache_server/http:message",
        "//cache_server/storage",
        "@stoker_deps//:json",
    ],
)
