load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = ["//:__subpackages__"])

stoker_cc_library(
    name = "environment",
    hdrs = ["environment.h"],
)

stoker_cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
)

stoker_cc_library(
    name = "places",
    srcs = ["places.cc"],
    hdrs = ["places.h"],
    linkopts = ["-ldl"],
    deps = [
        ":environment",
        ":process",
    ],
)

# For what is loaded into other people's processes.
stoker_cc_library(
    name = "older_libstdcxx",
    srcs = ["older_libstdcxx.cc"],
    copts = ["-fvisibility=hidden"],
    alwayslink = True,
)
