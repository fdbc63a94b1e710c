load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//cache_server:__subpackages__",
    "//cli/serve:__pkg__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "message",
    srcs = ["message.cc"],
    hdrs = ["message.h"],
    deps = [
        "//artifact:error",
        "//cache_server:content",
    ],
)

stoker_cc_library(
    name = "request_parser",
    srcs = ["request_parser.cc"],
    hdrs = ["request_parser.h"],
    deps = [
        ":message",
        "@stoker_deps//:boost",
    ],
)

stoker_cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = ["//artifact:error"],
)

stoker_cc_library(
    name = "server",
    srcs = [
        "connection.h",
        "server.cc",
        "stream.h",
    ],
    hdrs = ["server.h"],
    deps = [
        ":address",
        ":message",
        ":request_parser",
        "//artifact:error",
        "@stoker_deps//:boost",
        "@stoker_deps//:tls",
    ],
)
