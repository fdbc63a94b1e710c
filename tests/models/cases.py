"""How each kind of model is declared and called."""

from models.checking import Case

TOKENS = {"input_ids": "i64[batch, seq]", "attention_mask": "i64[batch, seq]"}
# In the names that most of Hugging Face's configurations share.
SMALL = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def text(create):
    return Case(create, TOKENS, {"batch": "1..8", "seq": "1..64"}, [(3, 7), (1, 1), (2, 36)])


def translation(create):
    inputs = TOKENS | {"decoder_input_ids": "i64[batch, target]"}
    dims = {"batch": "1..8", "seq": "1..64", "target": "1..64"}
    return Case(create, inputs, dims, [(3, 7, 5), (1, 1, 1), (2, 36, 1)])


def batches(create, name, *sizes):
    """A model of one float input, of which only the batch varies."""
    inputs = {name: f"f32[batch, {', '.join(map(str, sizes))}]"}
    return Case(create, inputs, {"batch": "1..8"}, [(3,), (1,)])


def images(create, size, name="x"):
    return batches(create, name, 3, size, size)
