load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "fleet",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//cache_server:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:error",
        "//artifact/fleet",
        "//artifact/store:settings_text",
        "//cache_server/auth",
        "//cache_server/http:message",
        "//cache_server/operation",
        "//cache_server/releases",
        "//cache_server/storage",
    ],
)
