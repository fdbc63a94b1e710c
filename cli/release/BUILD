load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "release",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["commands.h"],
    ),
    hdrs = ["commands.h"],
    implementation_deps = [
        "//artifact:json_text",
        "//artifact/store:settings_text",
        "//client/release",
        "//client/release:push",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
    visibility = ["//cli:__pkg__"],
    deps = ["//cli:command"],
)
