load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "tally_test",
    srcs = ["tally_test.cc"],
    deps = [
        "//artifact:error",
        "//cli/fleet:gate",
    ],
)
