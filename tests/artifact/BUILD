load("//bazel/private:cc.bzl", "stoker_cc_library", "stoker_cc_test")

stoker_cc_library(
    name = "sample_bundle",
    testonly = True,
    srcs = ["sample_bundle.cc"],
    hdrs = ["sample_bundle.h"],
    copts = ["-Og"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//artifact:bundle"],
)

stoker_cc_test(
    name = "artifact_test",
    srcs = glob(["*_test.cc"]) + ["refusal.h"],
    deps = [
        ":sample_bundle",
        "//artifact:architecture",
        "//artifact:bundle",
        "//artifact:compression",
        "//artifact:digest",
        "//artifact:error",
        "//artifact:file",
        "//artifact:program",
    ],
)
