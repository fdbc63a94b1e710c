load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library", "stoker_cc_test")

stoker_cc_library(
    name = "targets",
    testonly = True,
    srcs = [
        "bundle_target.cc",
        "expression_target.cc",
        "mutator.cc",
        "pt2_target.cc",
        "request_target.cc",
        "safetensors_target.cc",
    ],
    hdrs = [
        "mutator.h",
        "target.h",
    ],
    copts = ["-Og"],
    data = glob(["seeds/*.pt2"]) + ["//tests/compiler/capture/archives:torch_2_14.pt2"],
    deps = [
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:file",
        "//artifact:program",
        "//artifact:pt2_archive",
        "//artifact/fleet",
        "//artifact/release",
        "//artifact/store:batch",
        "//cache_server/api",
        "//cache_server/http:request_parser",
        "//cache_server/storage:backends",
        "//client/runtime:safetensors",
        "//compiler/capture:pt2_reader",
        "//tests/artifact:sample_bundle",
        "//tests/cache_server:bazel_messages",
        "@stoker_deps//:json",
        "@stoker_deps//:libzip",
    ],
)

# tests/fuzz/run builds this with sanitizers and coverage.
stoker_cc_binary(
    name = "fuzzer",
    testonly = True,
    srcs = ["main.cc"],
    deps = [
        ":targets",
        "//artifact:digest",
        "//artifact:error",
        "//artifact:file",
        "@stoker_deps//:fmt",
    ],
)

stoker_cc_test(
    name = "fuzz_test",
    srcs = ["fuzz_test.cc"],
    deps = [
        ":targets",
        "//artifact:error",
        "//artifact:file",
    ],
)
