import pytest
from models.checking import Case, check
from torch import nn


@pytest.mark.filterwarnings("ignore:The tensor attribute", "ignore:LSTM with projections")
@pytest.mark.parametrize(
    "create",
    [
        lambda: nn.LSTM(3, 5, num_layers=2, bidirectional=True, batch_first=True, proj_size=4),
        lambda: nn.GRU(3, 5),
        lambda: nn.RNN(3, 5, nonlinearity="relu", batch_first=True),
    ],
    ids=["lstm", "gru", "rnn"],
)
def test_a_recurrent_layer_takes_any_length(create, tmp_path):
    dims = {"a": "1..50", "b": "1..50"}
    report = check(Case(create, {"input": "f32[a, b, 3]"}, dims, [(2, 7), (1, 1)]), tmp_path)
    assert report["fallback_calls"] == 1
