"""birder's regionvit_t, once birder is installed: ./dev test tests/client/python/regionvit.py"""

import pytest
import torch
from birder.model_registry import registry
from birder.net import regionvit
from client.python import regions


def printing_forward(self, cls_tokens, patch_tokens):
    tokens, mask, right, bottom, *size = regionvit.convert_to_flatten_layout(
        *self.proj(cls_tokens, patch_tokens), self.ws[0]
    )
    for block in self.blocks:
        print(tokens.shape)
        tokens = block(tokens, mask, size[0])
    return regionvit.convert_to_spatial_layout(tokens, *size, self.ws, mask, right, bottom)


@pytest.mark.parametrize("prints", [False, True])
@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_matches_eager(front_end, mode, prints, native_calls, monkeypatch):
    if prints:
        monkeypatch.setattr(regionvit.ConvAttStage, "forward", printing_forward)
    torch.manual_seed(0)
    model = registry.net_factory("regionvit_t", 10)
    blocks = sum(len(stage.blocks) for stage in model.body)
    regions.check(model, front_end, mode, torch.randn(1, 3, 256, 256), blocks if prints else 0)
    calls = native_calls.count("call")
    assert calls >= 2 * blocks if prints else calls == 2
