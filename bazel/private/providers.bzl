"""What the rules tell each other, and other rules."""

StokerModelInfo = provider(
    "A compiled model.",
    fields = {
        "archs": "The architectures, as the rule or --@stoker//:archs spelled them.",
        "bundle": "The .stk file.",
        "weights": "The .safetensors file of the factory's weights, or None.",
    },
)

StokerReleaseInfo = provider(
    "The models of a release.",
    fields = {
        "bundles": "The .stk file of each model, by its name.",
        "weights": "The file that opens a model's weights, by its name, for those that have some.",
    },
)

SourceInfo = provider(
    "How to make a model's eager original. Not public.",
    fields = {
        "declaration": "A dict of the target's name, factory, inputs, dims and flags.",
        "exported": "The .pt2 file, or None.",
        "files": "A depset of the files that the factory may import or read.",
        "is_cc": "Whether it is a `cc_model`.",
        "search_path": "Where Python finds them: see imports.bzl.",
    },
)
