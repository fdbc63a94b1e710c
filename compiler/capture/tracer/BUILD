load("//bazel/private:cc.bzl", "stoker_cc_library")

package(default_visibility = [
    "//client/jit:__pkg__",
    "//tests:__subpackages__",
])

stoker_cc_library(
    name = "trace_file",
    srcs = ["trace_file.cc"],
    hdrs = ["trace_file.h"],
    visibility = [
        "//cli:__pkg__",
        "//client/jit:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//artifact:bundle",
        "//artifact:file",
        "//artifact:json_text",
        "//compiler/capture:pt2_reader",
        "@stoker_deps//:fmt",
        "@stoker_deps//:json",
    ],
)

# The parts that need no LibTorch.
stoker_cc_library(
    name = "sizes",
    srcs = [
        "call_stack.cc",
        "cover_by_proof.cc",
        "cover_by_tracing.cc",
        "coverage.cc",
        "covers.h",
        "declaration.cc",
        "fitting.cc",
        "gaps.cc",
        "gaps.h",
        "refusals.cc",
        "size_ledger.cc",
        "size_rules.cc",
        "trace.cc",
        "trace_builder.cc",
    ],
    hdrs = [
        "call_stack.h",
        "coverage.h",
        "declaration.h",
        "fitting.h",
        "refusals.h",
        "size_ledger.h",
        "size_rules.h",
        "trace.h",
        "trace_builder.h",
    ],
    linkopts = ["-lstdc++exp"],
    deps = [
        "//artifact:bundle",
        "//compiler/capture:operator_effects",
        "//compiler/capture:source_location",
        "//compiler/graph",
        "@stoker_deps//:fmt",
    ],
)

stoker_cc_library(
    name = "recorder",
    srcs = [
        "arguments.cc",
        "arguments.h",
        "gpu_disguise.h",
        "recorder.cc",
        "symbolic_integer.cc",
        "symbolic_integer.h",
        "traced_tensor.cc",
        "traced_tensor.h",
        "user_code.cc",
    ],
    hdrs = [
        "recorder.h",
        "user_code.h",
    ],
    deps = [
        ":sizes",
        "//compiler/capture:operator_effects",
        "@stoker_deps//:fmt",
        "@stoker_deps//:torch",
    ],
)
