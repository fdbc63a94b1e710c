load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")

package(default_visibility = [
    "//benchmarks:__pkg__",
    "//cli:__subpackages__",
    "//client/release:__pkg__",
    "//tests:__subpackages__",
])

exports_files(
    ["model.h"],
    visibility = ["//:__subpackages__"],
)

stoker_cc_library(
    name = "error_header",
    hdrs = ["//artifact:error.h"],
    include_prefix = "stoker",
    strip_include_prefix = "/artifact",
    visibility = ["//visibility:private"],
)

stoker_cc_library(
    name = "model_header",
    hdrs = ["model.h"],
    include_prefix = "stoker",
    visibility = ["//visibility:private"],
    deps = [":error_header"],
)

stoker_cc_library(
    name = "safetensors",
    srcs = [
        "safetensors.cc",
        "shards.cc",
    ],
    hdrs = [
        "safetensors.h",
        "shards.h",
    ],
    deps = [
        "//artifact:error",
        "//artifact:file",
        "//artifact:file_kind",
        "//artifact:json_text",
        "//artifact:program",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)

# The parts that need no LibTorch.
stoker_cc_library(
    name = "core",
    srcs = [
        "arena.cc",
        "call_shapes.cc",
        "cuda_limits.cc",
        "eager_form.cc",
        "error_words.cc",
        "image_choice.cc",
        "input_layouts.cc",
        "kernel_set.cc",
        "launcher.cc",
        "layout.cc",
        "out_forms.cc",
        "setup.cc",
        "sizes.cc",
        "step_effects.cc",
    ],
    hdrs = [
        "arena.h",
        "call_shapes.h",
        "cuda_limits.h",
        "eager_form.h",
        "error_words.h",
        "image_choice.h",
        "input_layouts.h",
        "kernel_set.h",
        "launcher.h",
        "layout.h",
        "out_forms.h",
        "setup.h",
        "shape_cache.h",
        "sizes.h",
        "step_effects.h",
        "turns.h",
    ],
    deps = [
        "//artifact:bundle",
        "//artifact:error",
        "//artifact:program",
        "//client/driver",
        "@stoker_deps//:fmt",
    ],
)

stoker_cc_library(
    name = "runtime",
    srcs = [
        "backend.cc",
        "caller_tensors.cc",
        "cuda_backend.cc",
        "executor.cc",
        "flags.cc",
        "frame.cc",
        "graphs.cc",
        "input_views.cc",
        "instance.cc",
        "model.cc",
        "operator_call.cc",
        "parameters.cc",
        "simulator_backend.cc",
        "tensors.cc",
        "weights.cc",
    ],
    hdrs = [
        "backend.h",
        "caller_tensors.h",
        "executor.h",
        "flags.h",
        "frame.h",
        "graphs.h",
        "input_views.h",
        "instance.h",
        "operator_call.h",
        "parameters.h",
        "tensors.h",
        "weights.h",
    ],
    data = ["//client/simulator:libstoker_sim.so"],
    implementation_deps = [
        "//artifact/host:environment",
        "//artifact/host:older_libstdcxx",
        "//client/release:open_model",
    ],
    linkopts = ["-ldl"],
    visibility = ["//visibility:public"],
    deps = [
        ":core",
        ":model_header",
        ":safetensors",
        "//artifact:bundle",
        "//artifact:file",
        "//artifact:pt2_archive",
        "//client/driver",
        "@stoker_deps//:fmt",
        "@stoker_deps//:torch",
    ],
    alwayslink = True,  # libstoker.so exports `Model`, though nothing in it calls that
)

stoker_cc_binary(
    name = "libstoker.so",
    srcs = ["python_operators.cc"],
    linkopts = [
        "-Wl,-soname,libstoker.so",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        ":runtime",
        "@stoker_deps//:torch",
    ],
)
