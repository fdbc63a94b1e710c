import pytest
import torch
from client.python import regions


@pytest.mark.parametrize("prints", [False, True])
@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_windowed_attention_matches_eager(front_end, mode, prints, native_calls):
    image = torch.randn(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    regions.check(regions.create(prints), front_end, mode, image, 4 if prints else 0)
    calls = native_calls.count("call")
    assert calls >= 2 * 4 if prints else calls == 2
