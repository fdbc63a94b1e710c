load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "fleet",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//cache_server:__subpackages__",
        "//cli:__subpackages__",
        "//client:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:architecture",
        "//artifact:digest",
        "//artifact:error",
        "//artifact:json_text",
        "//artifact/release",
        "//artifact/store:settings_text",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
