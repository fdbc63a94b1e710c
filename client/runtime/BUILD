load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")

package(default_visibility = [
    "//cli/runner:__pkg__",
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
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        "//artifact:error",
        "//artifact:file",
        "//artifact:file_kind",
        "//artifact:program",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)

# The parts that need no LibTorch.
stoker_cc_library(
    name = "core",
    srcs = [
        "eager_form.cc",
        "error_words.cc",
        "image_choice.cc",
        "kernel_set.cc",
        "launcher.cc",
        "layout.cc",
        "sizes.cc",
    ],
    hdrs = [
        "eager_form.h",
        "error_words.h",
        "image_choice.h",
        "kernel_set.h",
        "launcher.h",
        "layout.h",
        "sizes.h",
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
        "executor.cc",
        "instance.cc",
        "model.cc",
        "operator_call.cc",
        "parameters.cc",
        "tensors.cc",
    ],
    hdrs = [
        "backend.h",
        "executor.h",
        "instance.h",
        "operator_call.h",
        "parameters.h",
        "tensors.h",
    ],
    data = ["//client/simulator:libstoker_sim.so"],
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
