"""Attention as people write it. Each way maps q, k and v of shape (B, H, T, D) and a mask to the outputs."""

import math

import torch
from torch import nn
from torch.nn import functional as F

H, D, T, WIDTH, CLASSES = 4, 6, 9, 24, 5


def fused(q, k, v, hidden):
    return F.scaled_dot_product_attention(query=q, key=k, value=v, attn_mask=~hidden)


def nano(q, k, v, hidden):
    logits = (q @ k.transpose(-2, -1)) * (1 / math.sqrt(D))
    return F.dropout(F.softmax(logits.masked_fill(hidden, -math.inf), dim=-1), 0.0) @ v


def scaled_first_in_place(q, k, v, hidden):
    logits = torch.matmul(q / math.sqrt(D), k.mT)
    logits[hidden.expand_as(logits)] = -1e9
    return torch.matmul(logits.softmax(-1, dtype=torch.float64).to(v.dtype), v)


def cast_back_to_the_logits(q, k, v, hidden):
    logits = (q @ k.mT / math.sqrt(D)).masked_fill(hidden, -math.inf)
    return torch.where(hidden, torch.zeros_like(logits), logits.double().softmax(-1).type_as(logits)) @ v


def folded(q, k, v, hidden):
    logits = torch.bmm(q.reshape(-1, *q.shape[2:]), k.reshape(-1, *k.shape[2:]).transpose(1, 2)) / math.sqrt(
        D
    )
    logits = logits.view(len(q), H, q.shape[2], -1).masked_fill(hidden, -math.inf).flatten(0, 1)
    return torch.bmm(logits.softmax(2), v.reshape(-1, *v.shape[2:])).view(q.shape)


def folded_heads_first(q, k, v, hidden):
    q, k, v = (torch.cat(x.unbind(1)) for x in (q, k, v))
    bias = torch.zeros(hidden.shape, dtype=q.dtype).masked_fill(hidden, -math.inf)[:, 0].repeat(H, 1, 1)
    weights = torch.baddbmm(bias, q, k.mT, alpha=D**-0.5).softmax(-1)
    return torch.stack(weights.bmm(v).chunk(H), 1)


def by_einsum(q, k, v, hidden):
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    logits = torch.einsum("nkhd, nqhd -> nhqk", [k, q]).masked_fill(hidden, -math.inf)
    return torch.einsum("...hql,...lhd->...qhd", torch.softmax(logits / math.sqrt(D), 3), v).transpose(1, 2)


def keys_first(q, k, v, hidden):
    weights = (k @ q.mT / math.sqrt(D)).masked_fill(hidden.mT, -math.inf).softmax(-2)
    return (v.mT @ weights).mT


def transposed_between(q, k, v, hidden):
    return (k @ q.mT / math.sqrt(D)).mT.masked_fill(hidden, -math.inf).softmax(-1) @ v


def softmax_by_hand(q, k, v, hidden):
    logits = (q @ k.mT / math.sqrt(D)).masked_fill(hidden, -math.inf)
    powers = (logits - logits.max(-1, keepdim=True).values).exp()
    return (powers / powers.sum(-1, keepdim=True)) @ v


def _rotated(x):
    angles = torch.arange(x.shape[2])[:, None] * 0.5 ** torch.arange(D // 2)
    first, second = x.chunk(2, -1)
    return torch.cat(
        [first * angles.cos() - second * angles.sin(), first * angles.sin() + second * angles.cos()], -1
    )


def rotary_repeated(q, k, v, hidden):
    k, v = (x[:, :2, None].expand(-1, 2, 2, -1, -1).reshape(q.shape) for x in (k, v))
    return nano(_rotated(q), _rotated(k), v, hidden)


def tiled(q, k, v, hidden):
    return fused(q, k[:, :2].repeat(1, 2, 1, 1), v[:, :2].repeat(1, 2, 1, 1), hidden)


def fused_groups(q, k, v, hidden):
    return F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], ~hidden, enable_gqa=True)


def one_key_head(q, k, v, hidden):
    logits = torch.einsum("bhtd,bsd->bhts", q, k[:, 0]).masked_fill(hidden, -math.inf)
    return torch.einsum("bhts,bsd->bhtd", logits.softmax(-1), v[:, 0])


def capped_with_a_sink(q, k, v, hidden):
    logits = (3 * torch.tanh(q @ k.mT / 3)).masked_fill(hidden, -math.inf)
    return torch.cat([logits, torch.zeros_like(logits[..., :1])], dim=-1).softmax(-1)[..., :-1] @ v


SAME_AS_FUSED = [
    *(fused, nano, scaled_first_in_place, folded, folded_heads_first),
    *(by_einsum, keys_first, transposed_between, softmax_by_hand, cast_back_to_the_logits),
]
KEY_GROUPS = {
    **dict.fromkeys([*SAME_AS_FUSED, capped_with_a_sink], (0, 1, 2, 3)),
    **dict.fromkeys([rotary_repeated, fused_groups], (0, 0, 1, 1)),
    tiled: (0, 1, 0, 1),
    one_key_head: (0, 0, 0, 0),
}


class Attention(nn.Module):
    def __init__(self, way):
        super().__init__()
        self.way, self.qkv, self.out = way, nn.Linear(WIDTH, 3 * H * D), nn.Linear(H * D, WIDTH)

    def forward(self, x, padding):
        q, k, v = self.qkv(x).unflatten(-1, (3, H, D)).permute(2, 0, 3, 1, 4)
        hidden = padding[:, None, None].expand(-1, 1, x.shape[1], -1)
        return self.out(self.way(q, k, v, hidden).transpose(1, 2).flatten(2))


class TorchAttention(nn.Module):
    def __init__(self, need_weights):
        super().__init__()
        self.need_weights, self.inner = need_weights, nn.MultiheadAttention(WIDTH, H)

    def forward(self, x, padding):
        x = x.transpose(0, 1)
        return self.inner(x, x, x, padding, need_weights=self.need_weights)[0].transpose(0, 1)


class Tagger(nn.Module):
    """Logits for each position. ``way`` is a function above, or whether torch's layer returns its weights."""

    def __init__(self, way=nano, layers=2):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            kind = TorchAttention if isinstance(way, bool) else Attention
            self.layers = nn.ModuleList(kind(way) for _ in range(layers))
            self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, x, padding):
        for layer in self.layers:
            x = x + layer(x, padding)
        return self.head(x)


def padded(count, seed=0):
    """((x, padding), labels), with −100 at the padding. The features' variances fall, as real ones do."""
    generator = torch.Generator().manual_seed(seed)
    x = 4 * torch.randn(count, T, WIDTH, generator=generator) / torch.arange(1, WIDTH + 1) ** 0.7
    padding = torch.arange(T) >= torch.randint(T - 3, T + 1, (count, 1), generator=generator)
    return (x, padding), torch.zeros(count, T, dtype=torch.long).masked_fill(padding, -100)
