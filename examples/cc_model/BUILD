load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test")

cc_library(
    name = "pairs_cc",
    srcs = ["pairs.cc"],
    copts = ["-g1"],  # So that messages name the model's lines.
    deps = ["@stoker//:jit"],
)

stoker_model(
    name = "pairs",
    cc_model = ":pairs_cc",
    dims = {"batch": "1..128"},
    inputs = {"x": "f32[batch, 6]"},
)

cc_library(
    name = "gate_cc",
    srcs = ["gate.cc"],
    copts = ["-g1"],
    deps = ["@stoker//:jit"],
)

stoker_model(
    name = "gate",
    cc_model = ":gate_cc",
    dims = {"batch": "1..128"},
    inputs = {
        "bias": "f32[4]",
        "x": "f32[batch, 6]",
    },
    weights = "gate.safetensors",
)

stoker_model_test(
    name = "gate_test",
    model = ":gate",
)

cc_binary(
    name = "jit",
    srcs = ["jit.cc"],
    deps = ["@stoker//:jit"],
)
