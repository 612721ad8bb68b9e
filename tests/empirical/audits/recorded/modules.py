"""Small Transformers, written in the many ways that people write them. Each states one example's shape."""

import math
from collections import OrderedDict

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, prune

from tests.empirical.audits.support import scrambled

D, WORDS = 8, 11


def layer(**options):
    return nn.TransformerEncoderLayer(D, 2, 12, **{"batch_first": True} | options)


def stack(layers=1, norm=None, **options):
    return nn.TransformerEncoder(layer(**options), layers, norm, enable_nested_tensor=False)


class Rows(nn.Module):
    """Rows of an image as tokens, a learnt table and mean pooling."""

    shape = (6, 5)

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(5, D), nn.Linear(D, 3)
        self.positions = nn.Parameter(torch.zeros(1, 6, D))
        self.encoder = stack(2, norm_first=True)

    def forward(self, x):
        return self.head(self.encoder(self.embed(x) + self.positions).mean(1))


class Sinusoids(nn.Module):
    def __init__(self):
        super().__init__()
        angles = torch.arange(40)[:, None] * 100 ** -(torch.arange(0, D, 2) / D)
        self.register_buffer("table", torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[:, None])
        self.dropout = nn.Dropout(0.2)

    def forward(self, x):
        return self.dropout(x + self.table[: x.size(0)])


class SequenceFirstLanguageModel(nn.Module):
    """Takes (tokens, examples), with a scaled embedding, fixed positions and a causal mask."""

    shape = (7,)

    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(WORDS, D), Sinusoids()
        self.encoder, self.decoder = stack(batch_first=False), nn.Linear(D, WORDS)

    def forward(self, ids, mask=None):
        if mask is None:
            mask = nn.Transformer.generate_square_subsequent_mask(len(ids)).to(ids.device)
        x = self.positions(self.words(ids) * math.sqrt(D))
        return functional.log_softmax(self.decoder(self.encoder(x, mask)), dim=-1)


class Patches(nn.Module):
    """A convolution for patches, a class token and an MLP head."""

    shape = (2, 4, 6)

    def __init__(self):
        super().__init__()
        self.cut = nn.Conv2d(2, D, 2, stride=2)
        self.token, self.positions = nn.Parameter(torch.zeros(1, 1, D)), nn.Parameter(torch.zeros(7, D))
        self.layers = nn.ModuleList(layer(norm_first=True, activation="gelu") for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(D), nn.Linear(D, 5), nn.Tanh(), nn.Dropout(), nn.Linear(5, 3))

    def forward(self, images):
        x = self.cut(images).flatten(2).transpose(1, 2)
        x = torch.cat((self.token.expand(x.shape[0], -1, -1), x), dim=1)
        x += self.positions
        for each in self.layers:
            x = each(x)
        return self.head(x[:, 0])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attend = nn.MultiheadAttention(D, 4, dropout=0.1, batch_first=True)
        self.first, self.second = nn.LayerNorm(D), nn.RMSNorm(D)
        self.mlp = nn.Sequential(nn.Linear(D, 6), nn.ReLU(inplace=True), nn.Linear(6, D))

    def forward(self, x):
        normed = self.first(x)
        attended, _ = self.attend(normed, normed, normed)
        x = x + attended
        return x + 0.5 * self.mlp(self.second(x))


class OwnBlocks(nn.Module):
    """Blocks made from attention, positions looked up by index, and the last token."""

    shape = (7,)

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, D, padding_idx=0), nn.Embedding(20, D)
        self.blocks, self.out = nn.Sequential(Block(), Block()), nn.Linear(D, 4, bias=False)

    def forward(self, ids):
        _, length = ids.shape
        x = self.words(ids) + self.places(torch.arange(length, device=ids.device))[None]
        return self.out(self.blocks(x)[:, -1, :])


class Plain(nn.Sequential):
    """No forward pass of its own: flat inputs, and a head on all the tokens side by side."""

    shape = (12,)

    def __init__(self):
        parts = {"cut": nn.Unflatten(1, (4, 3)), "embed": nn.Linear(3, D), "layer": layer()}
        super().__init__(OrderedDict(parts | {"join": nn.Flatten(), "head": nn.Linear(4 * D, 3)}))


class Forecaster(nn.Module):
    """Transposes its input for sequence-first layers, and gives one number."""

    shape = (9, 2)

    def __init__(self):
        super().__init__()
        self.project, self.positions = nn.Linear(2, D), Sinusoids()
        self.encoder, self.out = stack(norm=nn.LayerNorm(D), batch_first=False), nn.Linear(D, 1)

    def forward(self, series):
        x = self.encoder(self.positions(self.project(series.float()).permute(1, 0, 2)))
        return self.out(x[-1]).squeeze(-1)


class Pixels(nn.Module):
    """Normalises and reshapes its input, pools with a module, and gives a dict."""

    shape = (16,)

    def __init__(self):
        super().__init__()
        self.embed, self.layer = nn.Linear(4, D), layer(bias=False, activation=nn.SiLU())
        self.pool, self.head = nn.AdaptiveAvgPool1d(1), nn.Linear(D, 3)

    def forward(self, pixels):
        squares = (
            ((pixels - 0.5) / 0.25).view(-1, 2, 2, 2, 2).permute(0, 1, 3, 2, 4).reshape(len(pixels), 4, 4)
        )
        features = self.pool(self.layer(self.embed(squares)).transpose(1, 2)).squeeze(2)
        return {"features": features, "logits": self.head(features)}


class Shared(nn.Module):
    """One layer used three times, an output tied to the embedding, and a tuple as the result."""

    shape = (5,)

    def __init__(self):
        super().__init__()
        self.words, self.layer = nn.Embedding(WORDS, D), layer(norm_first=True)
        self.positions = nn.Parameter(torch.zeros(12, D))

    def forward(self, ids):
        x = self.words(ids) + self.positions[: ids.size(1)]
        for _ in range(3):
            x = self.layer(x)
        return x @ self.words.weight.T, x


class Gated(nn.Module):
    """Bare parameters, a learnt gain, a gated head, a class token at the end, and a closing sigmoid."""

    shape = (4, 3)

    def __init__(self):
        super().__init__()
        self.W, self.gain, self.token = (nn.Parameter(torch.zeros(*size)) for size in [(3, D), (D,), (D,)])
        self.layer, self.gate, self.up, self.out = layer(), nn.Linear(D, 5), nn.Linear(D, 5), nn.Linear(5, 1)

    def forward(self, x):
        x = torch.cat([torch.matmul(x, self.W), self.token.repeat(x.size(0), 1, 1)], axis=1)
        x = (x + self.gain * self.layer(x)).select(1, -1)
        x = functional.dropout(functional.silu(self.gate(x)) * self.up(x), 0.3, self.training)
        return torch.sigmoid(self.out(x))


class Reparametrised(Rows):
    """A pruned input matrix and a weight-normed head."""

    def __init__(self):
        super().__init__()
        prune.custom_from_mask(self.embed, "weight", torch.arange(5 * D).view(D, 5) % 3 > 0)
        parametrizations.weight_norm(self.head)


class AmplifiedLayer(nn.TransformerEncoderLayer):
    def _ff_block(self, x):
        return 50 * super()._ff_block(x)


class Overridden(Rows):
    """A subclass whose override torch's fused path would skip."""

    def __init__(self):
        super().__init__()
        self.encoder = AmplifiedLayer(D, 2, 12, batch_first=True)


class ByHand(nn.Module):
    """Norms, GELU and rotary positions in pieces, grouped keys, and the MLP beside attention."""

    shape = (7,)

    def __init__(self):
        super().__init__()
        self.words, self.gain, self.shift = (
            nn.Embedding(WORDS, D),
            *(nn.Parameter(torch.ones(D)) for _ in "gs"),
        )
        self.q, self.kv, self.o = nn.Linear(D, 16), nn.Linear(D, 16), nn.Linear(16, D)
        self.up, self.down = nn.Linear(D, 12), nn.Linear(6, D)

    def forward(self, ids):
        x = self.words(ids)
        h = self.gain * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 1e-3) + self.shift
        q, (k, v) = self.q(h).unflatten(2, (2, 2, 4)), self.kv(h).unflatten(2, (2, 2, 4)).unbind(3)
        logits = torch.einsum("bigrm,bjgm->bgrij", turned(q), turned(k)) / 2
        logits.masked_fill_(torch.ones_like(logits, dtype=torch.bool).triu(1), -1e9)
        mixed = torch.einsum("bgrij,bjgm->bigrm", logits.softmax(-1), v).flatten(2)
        u, gate = self.up(h).chunk(2, -1)
        u = 0.5 * u * (1 + torch.tanh(0.7978845608 * (u + 0.044715 * u**3)))
        x = x + self.o(mixed) + self.down(u * (gate * torch.sigmoid(1.702 * gate)))
        return (
            functional.normalize(x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5), dim=-1)
            @ self.words.weight.T
        )


def turned(x):
    """Neighbouring coordinates turn together, by the position along axis 1."""
    angles = (torch.arange(x.shape[1])[:, None] * torch.tensor([1, 0.1])).view(-1, *[1] * (x.ndim - 3), 2)
    even, odd, cosine, sine = x[..., ::2], x[..., 1::2], angles.cos(), angles.sin()
    return torch.stack([even * cosine - odd * sine, even * sine + odd * cosine], -1).flatten(-2)


class HeadByHead(nn.Module):
    """A matrix for each head and role, batch normalisation, and a squared ReLU."""

    shape = (5, 3)

    def __init__(self):
        super().__init__()
        self.embed, self.o, self.norm = nn.Linear(3, D), nn.Linear(D, D), nn.BatchNorm1d(D)
        self.heads = nn.ModuleList(
            nn.ModuleList(nn.Linear(D, 4, bias=False) for _ in "qkv") for _ in range(2)
        )
        self.norm.running_var += torch.arange(D)
        del self.norm.num_batches_tracked
        self.norm.register_buffer("num_batches_tracked", None)

    def forward(self, x):
        x = self.embed(x)
        x = x + self.o(torch.cat([(q(x) @ k(x).mT / 2).softmax(-1) @ v(x) for q, k, v in self.heads], -1))
        return self.norm(x.mT).mT.relu().square().mean(1)


class Padded(nn.Module):
    """Finds its padding from the ids, hides it from attention, and averages over the rest."""

    shape = (6,)

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, D), nn.Embedding(9, D)
        self.layer, self.head = layer(), nn.Linear(D, 3)

    def forward(self, ids):
        real = ids != 0
        x = self.layer(self.words(ids) + self.places(real.cumsum(1)), src_key_padding_mask=~real)
        return self.head(
            x.masked_fill((ids == 0)[..., None], 0).sum(1) / real.sum(1, keepdim=True).clamp(min=1)
        )


MODULES = [
    *(ByHand, HeadByHead, Padded),
    *(Rows, SequenceFirstLanguageModel, Patches, OwnBlocks, Plain, Forecaster),
    *(Pixels, Shared, Gated, Reparametrised, Overridden),
]


def built(kind, examples=6):
    """The module with random weights, and a batch of its inputs."""
    module, generator = scrambled(kind()), torch.Generator().manual_seed(1)
    if any(isinstance(part, nn.Embedding) for part in module.modules()):
        return module, torch.randint(WORDS, (examples, *kind.shape), generator=generator)
    return module, torch.randn(examples, *kind.shape, generator=generator)
