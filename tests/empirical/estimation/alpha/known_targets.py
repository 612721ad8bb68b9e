"""Data sets of known α, built with numpy alone and so apart from the package's own targets."""

import numpy as np
import torch
from scipy.special import softmax
from torch import nn

CELLS = 256


def attention(random, alpha, cells, present=None, C=0.25):
    """Weights (n, N, N) under a kernel on the cells whose k-th singular value is C·k^−α."""
    k = np.arange(1.0, CELLS)
    angles = np.pi * np.outer((np.arange(CELLS) + 0.5) / CELLS, k)
    kernel = 2 * (C * k**-alpha * random.choice([-1, 1], len(k)) * np.sin(angles)) @ np.cos(angles).T
    logits = kernel[cells[:, :, None], cells[:, None]]
    return softmax(logits if present is None else np.where(present[:, None], logits, -np.inf), axis=2)


def places_and_signs(random, n, N=8):
    return random.integers(CELLS, size=(n, N)), random.choice([-1, 1], size=(n, N))


def vectors(alpha, seed, n=20_000, N=8, C=0.25):
    """Tokens (place, sign). Each label is the signs' mean under attention."""
    random = np.random.default_rng(seed)
    cells, signs = places_and_signs(random, n, N)
    y = np.einsum("nts,ns->nt", attention(random, alpha, cells, C=C), signs)
    return np.stack([(cells + 0.5) / CELLS, signs], 2), y


def shuffled_ids(alpha, seed, n=40_000):
    """The same, with an arbitrary id for each token, and lengths from 4 to 10. Padding is −1."""
    random = np.random.default_rng(seed)
    cells, signs = places_and_signs(random, n, 10)
    mask = np.arange(10) < random.integers(4, 11, size=(n, 1))
    y = np.einsum("nts,ns->nt", attention(random, alpha, cells, mask), signs)
    ids = random.permutation(2 * CELLS)[2 * cells + (signs > 0)]
    return np.where(mask, ids, -1), np.where(mask, y, np.nan), mask


def class_probabilities(alpha, seed, n=20_000):
    """Three classes, whose logits are multiples of that mean."""
    X, y = vectors(alpha, seed, n)
    return X, softmax(y[..., None] * [-2, 0, 2], axis=2)


def sampled(probabilities, seed):
    draws = np.random.default_rng([seed, 1]).uniform(size=(*probabilities.shape[:-1], 1))
    return (draws > probabilities.cumsum(-1)[..., :-1]).sum(-1)


def one_label_each(alpha, seed, n=20_000, asks="first", rank=32, C=0.5):
    """Sequences of 5 to 10 tokens (u, z), a mask that is true on padding, and one token's label."""
    random = np.random.default_rng(seed)
    u, z = random.uniform(size=(n, 10)), random.choice([-1.0, 1.0], size=(n, 10))
    lengths = random.integers(5, 11, size=n)
    padding = np.arange(10) >= lengths[:, None]
    query = u[np.arange(n), 0 if asks == "first" else lengths - 1]
    k = np.arange(1.0, rank + 1)
    query_modes = 2 * C * k**-alpha * np.sin(np.pi * k * query[:, None])
    logits = np.einsum("nk,nsk->ns", query_modes, np.cos(np.pi * k * u[..., None]))
    y = (softmax(np.where(padding, -np.inf, logits), axis=1) * z).sum(1)
    return (np.stack([u, z], 2) * ~padding[..., None]).astype("f4"), padding, y.astype("f4")


class SinusoidHead(nn.Module):
    """A hand-written model for `one_label_each`: one head on fixed sinusoids, whose first token asks."""

    def __init__(self, dimension=32, modes=48):
        super().__init__()
        self.register_buffer("frequencies", torch.pi * torch.arange(1.0, modes + 1))
        self.query, self.key = (nn.Linear(2 * modes, dimension, bias=False) for _ in range(2))
        self.value = nn.Linear(1, 1)

    def forward(self, tokens, padding):
        angles = tokens[..., :1] * self.frequencies
        features = torch.cat([angles.sin(), angles.cos()], -1)
        logits = self.query(features[:, :1]) @ self.key(features).mT / self.key.out_features**0.5
        weights = logits.masked_fill(padding[:, None], -torch.inf).softmax(-1)
        return (weights @ self.value(tokens[..., 1:]))[:, 0, 0]
