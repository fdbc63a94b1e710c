load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "build_id_test",
    srcs = ["build_id_test.cc"],
    deps = ["//compiler/nvrtc"],
)
