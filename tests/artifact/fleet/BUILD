load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "messages_test",
    srcs = ["messages_test.cc"],
    deps = [
        "//artifact:error",
        "//artifact/fleet",
        "//tests/artifact/store:fixtures",
    ],
)
