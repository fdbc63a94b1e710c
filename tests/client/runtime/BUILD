load("//bazel/private:cc.bzl", "stoker_cc_test")

stoker_cc_test(
    name = "core_test",
    srcs = [
        "image_choice_test.cc",
        "layout_test.cc",
        "safetensors_test.cc",
    ],
    deps = [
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
        "bundle_builder.cc",
        "bundle_builder.h",
        "executor_test.cc",
        "fixture.h",
        "model_test.cc",
    ],
    linkstatic = True,
    deps = [
        "//artifact:bundle",
        "//artifact:file",
        "//client/runtime",
        "@stoker_deps//:cuda_headers",
        "@stoker_deps//:locations",
        "@stoker_deps//:torch",
    ],
)
