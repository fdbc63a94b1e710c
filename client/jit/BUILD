load("//bazel/private:cc.bzl", "stoker_cc_binary", "stoker_cc_library")

stoker_cc_library(
    name = "headers",
    hdrs = [
        "jit.h",
        "jit_detail.h",
    ],
    include_prefix = "stoker",
)

# The parts that need no LibTorch.
stoker_cc_library(
    name = "core",
    srcs = [
        "capture_spec.cc",
        "generalizer.cc",
    ],
    hdrs = [
        "capture_spec.h",
        "generalizer.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//artifact:file",
        "//artifact:json_text",
        "//compiler/capture/tracer:sizes",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)

stoker_cc_library(
    name = "jit",
    srcs = [
        "capture_program.cc",
        "engine.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":core",
        ":headers",
        "//artifact/host:environment",
        "//client/cache",
        "//client/runtime",
        "//compiler",
        "//compiler/capture/tracer:recorder",
        "//compiler/capture/tracer:trace_file",
        "@stoker_deps//:fmt",
        "@stoker_deps//:torch",
    ],
    alwayslink = True,  # libstoker_jit.so exports it, though nothing in it calls it
)

# The runtime and the compiler in one.
stoker_cc_binary(
    name = "libstoker_jit.so",
    linkopts = [
        "-Wl,-soname,libstoker_jit.so",
        "-Wl,-z,defs",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":jit"],
)

# Each `cc_model` compiles this file itself. Here it meets our warnings and the linter.
stoker_cc_library(
    name = "cc_model_main",
    srcs = ["//bazel/private:cc_model_main.cc"],
)
