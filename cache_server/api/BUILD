load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "api",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//cache_server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact/fleet",
        "//artifact/store:batch",
        "//artifact/store:settings_text",
        "//artifact/store:signing",
        "//artifact/store:store_directory",
        "//cache_server:entry_cache",
        "//cache_server/auth",
        "//cache_server/bazel_cache",
        "//cache_server/fleet",
        "//cache_server/http:message",
        "//cache_server/operation",
        "//cache_server/releases",
        "//cache_server/storage",
    ],
)
