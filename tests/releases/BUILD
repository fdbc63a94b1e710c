load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "format_test",
    srcs = ["format_test.cc"],
    deps = [
        "//artifact/release",
        "//artifact/release:bundle_parts",
        "//tests/artifact:sample_bundle",
        "//tests/artifact/store:fixtures",
    ],
)
