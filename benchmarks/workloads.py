"""The models and the kernel patterns that the benchmarks share, with example inputs.

    workload = MODELS["bert"](torch.bfloat16, batch=8)
    workload = PATTERNS["rms_norm"](torch.float32, rows=4096, columns=1024)
    workload.module(*workload.args)

Nothing here knows about Stoker or downloads anything, and it runs on PyTorch 2.11 and later.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

type Axes = Mapping[int, str]

# The greatest value of each dimension that a workload leaves dynamic.
LIMITS = {"batch": 256, "tokens": 512, "rows": 2**17, "columns": 2**14, "keys": 2**12}


@dataclass(frozen=True)
class Workload:
    module: nn.Module
    args: tuple[Tensor, ...]
    axes: tuple[Axes, ...]  # For each argument, the axes that may be dynamic.

    def export(self, dynamic: bool = False) -> torch.export.ExportedProgram:
        """PyTorch makes a size of 1 static, so a dynamic export needs larger examples."""
        dims = {name: torch.export.Dim(name, max=limit) for name, limit in LIMITS.items()}
        shapes = [{axis: dims[name] for axis, name in axes.items()} for axes in self.axes]
        with torch.no_grad():
            return torch.export.export(
                self.module, self.args, dynamic_shapes=shapes if dynamic else None
            )


class _TextModel(nn.Module):
    """A Hugging Face model that returns its first result as a plain tensor."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def _text(model: nn.Module, vocabulary: int, batch: int, tokens: int) -> Workload:
    """Every sequence but the first is padded."""
    lengths = torch.linspace(tokens, max(tokens // 2, 1), batch).long()
    mask = (torch.arange(tokens) < lengths[:, None]).long()
    axes = {0: "batch", 1: "tokens"}
    ids = torch.randint(vocabulary, (batch, tokens))
    return Workload(_TextModel(model).eval(), (ids, mask), (axes, axes))


def bert(
    dtype: torch.dtype = torch.float32, batch: int = 1, tokens: int = 128, layers: int = 6
) -> Workload:
    """The shape of all-MiniLM-L6-v2."""
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=384, intermediate_size=1536, num_attention_heads=12, num_hidden_layers=layers
    )
    model = transformers.BertModel(config, add_pooling_layer=False).to(dtype)
    return _text(model, config.vocab_size, batch, tokens)


def llama(
    dtype: torch.dtype = torch.float32, batch: int = 1, tokens: int = 128, layers: int = 4
) -> Workload:
    import transformers

    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=512,
        intermediate_size=1376,
        num_attention_heads=8,
        num_hidden_layers=layers,
        use_cache=False,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    return _text(model, config.vocab_size, batch, tokens)


def resnet18(dtype: torch.dtype = torch.float32, batch: int = 1, pixels: int = 224) -> Workload:
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.resnet18().to(dtype).eval()
    return Workload(model, (torch.randn(batch, 3, pixels, pixels).to(dtype),), ({0: "batch"},))


MODELS: Mapping[str, Callable[..., Workload]] = {
    "bert": bert,
    "resnet18": resnet18,
    "llama": llama,
}


class _BiasGelu(nn.Module):
    def __init__(self, columns: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.empty(columns))

    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(x + self.bias)


class _AddLayerNorm(nn.Module):
    def __init__(self, columns: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(columns)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return self.norm(x + residual)


class _RmsNorm(nn.Module):
    """Written out, as Llama has it."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(columns))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        scale = torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)
        return self.weight * (wide * scale).to(x.dtype)


class _SiluGate(nn.Module):
    def forward(self, gate: Tensor, up: Tensor) -> Tensor:
        return functional.silu(gate) * up


class _Rotary(nn.Module):
    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat((-second, first), -1) * sin


class _MaskedSoftmax(nn.Module):
    def forward(self, scores: Tensor, visible: Tensor) -> Tensor:
        return (scores * 0.125).masked_fill(~visible, -math.inf).softmax(-1)


class _Transpose(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.t().contiguous()


class _ColumnSum(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.sum(0)


def _pattern(
    module: nn.Module, dtype: torch.dtype, *shapes: tuple[int, ...], axes: Axes | None = None
) -> Workload:
    """Random weights and arguments. Unless `axes` says otherwise, the rows are dynamic."""
    torch.manual_seed(0)
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    args = tuple(torch.randn(shape).to(dtype) for shape in shapes)
    return Workload(module.to(dtype).eval(), args, (axes or {0: "rows"},) * len(args))


def bias_gelu(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    return _pattern(_BiasGelu(columns), dtype, (rows, columns))


def add_layer_norm(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    return _pattern(_AddLayerNorm(columns), dtype, (rows, columns), (rows, columns))


def rms_norm(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    return _pattern(_RmsNorm(columns), dtype, (rows, columns))


def silu_gate(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    return _pattern(_SiluGate(), dtype, (rows, columns), (rows, columns))


def rotary(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    """A row is one token, in heads of 64."""
    return _pattern(_Rotary(), dtype, (rows, columns // 64, 64), (rows, 1, 64), (rows, 1, 64))


def masked_softmax(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    """Each 16 rows share one padding mask."""
    groups, axes = rows // 16, {0: "rows", 2: "keys"}
    scores = _pattern(_MaskedSoftmax(), dtype, (groups, 16, columns), axes=axes)
    visible = torch.arange(columns) <= torch.randint(columns, (groups, 1, 1))
    return Workload(scores.module, (*scores.args, visible), (axes, axes))


def transpose(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    return _pattern(_Transpose(), dtype, (rows, columns), axes={0: "rows", 1: "columns"})


def column_sum(dtype: torch.dtype, rows: int, columns: int) -> Workload:
    return _pattern(_ColumnSum(), dtype, (rows, columns))


# In each, the first argument has rows x columns elements. Rows come in 16s and columns in 64s.
PATTERNS: Mapping[str, Callable[..., Workload]] = {
    "bias_gelu": bias_gelu,
    "add_layer_norm": add_layer_norm,
    "rms_norm": rms_norm,
    "silu_gate": silu_gate,
    "rotary": rotary,
    "masked_softmax": masked_softmax,
    "transpose": transpose,
    "column_sum": column_sum,
}
