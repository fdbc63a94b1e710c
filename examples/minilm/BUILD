load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test")

stoker_model(
    name = "minilm",
    srcs = ["minilm.py"],
    archs = [
        "sm_80",
        "sm_90",
    ],
    # download.py fills this folder.
    data = glob(
        ["checkpoint/*"],
        allow_empty = False,
    ),
    dims = {
        "batch": "1..64",
        "seq": "1..512",
    },
    factory = "minilm:create",
    inputs = {
        "attention_mask": "i64[batch, seq]",
        "input_ids": "i64[batch, seq]",
    },
    weights = "minilm.safetensors",
)

stoker_model_test(
    name = "minilm_test",
    model = ":minilm",
)
