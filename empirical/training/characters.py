"""A small causal language model in nanoGPT's style for `empirical.training.texts`, and its training."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from bounds.core import InputError
from empirical.training.loop import Adam, cosine, train


class CharacterModel(nn.Module):
    """A pre-norm decoder with learnt positions: ids (batch, up to N) → logits (batch, up to N, vocabulary).

    It has L blocks, each with H heads of dimension ``width / H``.

    Example:
        >>> CharacterModel(96, N=8, width=16, H=2, L=1)(torch.zeros(3, 8, dtype=torch.long)).shape
        torch.Size([3, 8, 96])
    """

    def __init__(self, vocabulary: int, N: int, width: int, H: int, L: int) -> None:
        super().__init__()
        if width % H:
            raise InputError(f"the width, {width}, must be a multiple of the number of heads, {H}")
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(N, width)
        self.blocks = nn.Sequential(*(Block(width, H) for _ in range(L)))
        self.norm = nn.LayerNorm(width)
        self.output = nn.Linear(width, vocabulary)

    def forward(self, ids: Tensor) -> Tensor:
        hidden = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        return self.output(self.norm(self.blocks(hidden)))


class Block(nn.Module):
    """Causal attention and then a feed-forward network, each on a residual path."""

    def __init__(self, width: int, H: int) -> None:
        super().__init__()
        self.H = H
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attention_output = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, hidden: Tensor) -> Tensor:
        batch, N, width = hidden.shape
        projected = self.query_key_value(self.attention_norm(hidden))
        query, key, value = projected.view(batch, N, 3, self.H, width // self.H).permute(2, 0, 3, 1, 4)
        mixed = scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = hidden + self.attention_output(mixed.transpose(1, 2).reshape(batch, N, width))
        return hidden + self.feed_forward(hidden)


def train_on_text(
    model: nn.Module, ids: Tensor, following: Tensor, *, steps: int, batch: int, rate: float, warm_up: int
) -> None:
    """Predict each next character, by AdamW with a cosine decay on random batches."""

    def loss(step: int) -> Tensor:
        rows = torch.randint(len(ids), (batch,)).to(ids.device)
        return cross_entropy(model(ids[rows]).flatten(0, 1), following[rows].flatten())

    train(model, loss, steps=steps, adam=Adam(rate, weight_decay=0.01, schedule=cosine(warm_up)))
