from torch import nn


class Function(nn.Module):
    """Unlike the harness's, it has a parameter that a declaration can name."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)
