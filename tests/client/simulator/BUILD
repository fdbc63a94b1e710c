load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "simulator_test",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    data = ["//client/simulator:libstoker_sim.so"],
    deps = [
        "//artifact:error",
        "//artifact:file",
        "//client/driver",
        "@stoker_deps//:cuda_headers",
    ],
)
