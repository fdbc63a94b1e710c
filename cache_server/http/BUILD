load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//cache_server:__subpackages__",
    "//cli/serve:__pkg__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "router",
    srcs = ["router.cc"],
    hdrs = ["router.h"],
)

stoker_cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = ["//artifact:error"],
)

stoker_cc_library(
    name = "server",
    srcs = ["server.cc"],
    hdrs = ["server.h"],
    deps = [
        ":address",
        ":router",
        "//artifact:error",
        "@stoker_deps//:boost",
    ],
)
