"""The UCI handwritten digits that ship with scikit-learn, and an encoder made of stock modules."""

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from empirical.inputs.examples import Examples
from empirical.inputs.reading import read_examples

_SIDE, _BRIGHTEST, _CLASSES = 8, 16, 10


def digits() -> Examples:
    """Each image as 8 tokens of 8 pixels in [0, 1]."""
    pixels, labels = load_digits(return_X_y=True)
    return read_examples((torch.tensor(pixels).float().view(-1, _SIDE, _SIDE) / _BRIGHTEST, labels))


class DigitsEncoder(nn.Module):
    """Learnt positions, pre-norm encoder layers and mean pooling."""

    def __init__(self, d: int, H: int, L: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(_SIDE, d)
        self.positions = nn.Parameter(0.3 * torch.randn(_SIDE, d))
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(d, H, 2 * d, 0.0, batch_first=True, norm_first=True)
                for _ in range(L)
            )
        )
        self.head = nn.Linear(d, _CLASSES)

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.layers(self.embedding(rows) + self.positions).mean(1))
