load("//bazel/private:cc.bzl", "stoker_cc_library", "stoker_cc_test")

stoker_cc_library(
    name = "bundle_builder",
    testonly = True,
    srcs = ["bundle_builder.cc"],
    hdrs = ["bundle_builder.h"],
    visibility = ["//benchmarks:__pkg__"],
    deps = [
        "//artifact:bundle",
        "@stoker_deps//:cuda_headers",
    ],
)

stoker_cc_test(
    name = "core_test",
    srcs = [
        "arena_test.cc",
        "image_choice_test.cc",
        "layout_test.cc",
        "message_of.h",
        "safetensors_test.cc",
        "shards_test.cc",
    ],
    deps = [
        ":bundle_builder",
        "//artifact:error",
        "//artifact:file",
        "//client/runtime:core",
        "//client/runtime:safetensors",
    ],
)

# The one test that includes LibTorch, in few files because each takes 15 s to compile.
stoker_cc_test(
    name = "runtime_test",
    size = "medium",
    srcs = [
        "executor_test.cc",
        "fixture.h",
        "local_release.cc",
        "local_release.h",
        "message_of.h",
        "model_test.cc",
        "setup_test.cc",
        "streams_test.cc",
    ],
    linkstatic = True,
    deps = [
        ":bundle_builder",
        "//artifact:bundle",
        "//artifact:compression",
        "//artifact:file",
        "//artifact/release:bundle_parts",
        "//client/driver",
        "//client/release",
        "//client/runtime",
        "@stoker_deps//:torch",
    ],
)
