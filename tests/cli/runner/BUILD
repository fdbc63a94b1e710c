load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "verification_test",
    srcs = ["verification_test.cc"],
    deps = [
        "//artifact:error",
        "//cli/runner:verification",
    ],
)
