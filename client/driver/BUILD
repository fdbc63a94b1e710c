load("//bazel/private:cc.bzl", "stoker_cc_library")

stoker_cc_library(
    name = "simulator_api",
    hdrs = ["simulator_api.h"],
    visibility = [
        "//benchmarks:__pkg__",
        "//client/simulator:__pkg__",
    ],
    deps = ["@stoker_deps//:cuda_headers"],
)

stoker_cc_library(
    name = "driver",
    srcs = [
        "driver.cc",
        "driver_api.cc",
        "graph.cc",
        "kernel.cc",
        "simulator.cc",
        "simulator_path.cc",
        "simulator_path.h",
        "stream.cc",
    ],
    hdrs = [
        "driver.h",
        "driver_api.h",
        "graph.h",
        "kernel.h",
        "simulator.h",
        "stream.h",
    ],
    linkopts = ["-ldl"],
    visibility = [
        "//benchmarks:__pkg__",
        "//cli:__subpackages__",
        "//client:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":simulator_api",
        "//artifact:error",
        "//artifact/host:places",
        "@stoker_deps//:cuda_headers",
        "@stoker_deps//:fmt",
    ],
)
