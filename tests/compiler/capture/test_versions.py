"""archives/write.py wrote one model with each supported PyTorch."""

from pathlib import Path

import pytest
import torch
from harness import compile_archives

import stoker

ARCHIVES = Path(__file__).with_name("archives")


@pytest.mark.parametrize("version", ["2_11", "2_12", "2_13", "2_14", "2_15", "2_16"])
def test_archive_gives_known_values(version, tmp_path):
    archive = ARCHIVES / f"torch_{version}.pt2"
    compile_archives([archive], tmp_path / "model.stk")
    model = stoker.load(tmp_path / "model.stk", weights=archive, device="sim")

    def call(ids, gate, repeats, scale=0.5):
        pair = (torch.full([2], gate), torch.arange(2.0 * len(ids)))
        result = model(torch.tensor(ids), {"pair": pair}, repeats, scale=scale)
        return {name: value.tolist() for name, value in result.items()}

    # The logits of id 0 are [2.5, 3.5, 4.5, 5.5], and those of id 3 are [-0.5, 0.5, 1.5, 2.5].
    assert call([0, 3], gate=1.0, repeats=7) == {
        "chosen": [[4.5, 5.5, 6.5, 7.5], [5.5, 6.5, 7.5, 8.5]],
        "found": [[7]],
        "calls": 1,
    }
    assert call([3, 0, 3], gate=-1.0, repeats=2) == {
        "chosen": [[0, 2, 4, 6], [10, 12, 14, 16], [8, 10, 12, 14]],
        "found": [[0], [4]],
        "calls": 2,
    }
    with pytest.raises(stoker.GuardError, match="% 5 != 0, but ids has 5"):
        call([0] * 5, gate=1.0, repeats=2)
    with pytest.raises(stoker.GuardError, match=r"ids has 17 .* 1\.\.16"):
        call([0] * 17, gate=1.0, repeats=2)
    with pytest.raises(stoker.GuardError, match="scale is 2"):
        call([0, 3], gate=1.0, repeats=2, scale=2.0)
