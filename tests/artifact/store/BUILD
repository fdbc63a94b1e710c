load("//bazel/private:cc.bzl", "stoker_cc_library", "stoker_cc_test")

stoker_cc_library(
    name = "fixtures",
    testonly = True,
    srcs = ["fixtures.cc"],
    hdrs = ["fixtures.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//artifact:cache",
        "//artifact:error",
    ],
)

stoker_cc_test(
    name = "store_test",
    srcs = [
        "authorities_test.cc",
        "batch_test.cc",
        "blob_stream_test.cc",
        "local_store_test.cc",
    ],
    deps = [
        ":fixtures",
        "//artifact:error",
        "//artifact:file",
        "//artifact/store:authorities",
        "//artifact/store:batch",
        "//artifact/store:local_store",
    ],
)
