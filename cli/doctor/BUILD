load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "doctor",
    srcs = glob(["*.cc"]) + ["checkups.h"],
    hdrs = ["doctor.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        "//artifact:error",
        "//artifact/host:places",
        "//artifact/host:process",
        "//artifact/store:settings_text",
        "//cli/libtorch",
        "//client/cache",
        "//client/driver",
        "//client/runtime:core",
        "//compiler/nvrtc",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)
