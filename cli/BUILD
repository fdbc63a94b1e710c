load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")

stoker_cc_library(
    name = "exit_status",
    srcs = ["exit_status.cc"],
    hdrs = ["exit_status.h"],
    visibility = [":__subpackages__"],
    deps = ["//artifact:error"],
)

stoker_cc_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//artifact:overloaded",
        "@stoker_deps//:cli11",
    ],
)

stoker_cc_binary(
    name = "stoker",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "command.*",
            "exit_status.*",
        ],
    ),
    visibility = ["//visibility:public"],
    deps = [
        ":command",
        ":exit_status",
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:file",
        "//artifact:json_text",
        "//artifact/store:batch",
        "//artifact/store:settings_text",
        "//cache_server/auth",
        "//cli/doctor",
        "//cli/fleet",
        "//cli/release",
        "//cli/serve",
        "//client/cache",
        "//client/release:open_model",
        "//client/simulator:image",
        "//compiler",
        "//compiler/capture/tracer:trace_file",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
