load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "serve",
    srcs = [
        "serve.cc",
        "settings.cc",
    ],
    hdrs = [
        "serve.h",
        "settings.h",
    ],
    visibility = [
        "//cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":daemon_signals",
        "//artifact:error",
        "//artifact/store:settings_text",
        "//cache_server",
    ],
)

stoker_cc_library(
    name = "daemon_signals",
    hdrs = ["daemon_signals.h"],
    visibility = ["//cli:__subpackages__"],
)
