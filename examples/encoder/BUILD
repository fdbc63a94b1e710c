load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test", "stoker_release")

stoker_model(
    name = "encoder",
    srcs = ["encoder.py"],
    archs = [
        "sm_80",
        "sm_90",
    ],
    dims = {
        "batch": "1..64",
        "seq": "1..512",
    },
    factory = "encoder:create",
    inputs = {
        "attention_mask": "i64[batch, seq]",
        "input_ids": "i64[batch, seq]",
    },
    weights = "encoder.safetensors",
)

stoker_model_test(
    name = "encoder_test",
    model = ":encoder",
)

# bazel run :search.push -- --tag v1 --cache http://127.0.0.1:7878
stoker_release(
    name = "search",
    models = [":encoder"],
    weights = {":encoder": "encoder.safetensors"},
)
