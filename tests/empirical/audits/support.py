"""Tiny models that need torch alone."""

import json
import math
from dataclasses import dataclass, replace
from unittest.mock import patch

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from empirical.audits.network import forward_check
from empirical.audits.opening import open_model


@dataclass
class NanoConfig:
    n_layer: int = 2
    n_head: int = 2
    n_embd: int = 8
    vocab_size: int = 13
    block_size: int = 20
    bias: bool = True


class NanoGPT(nn.Module):
    """A decoder with nanoGPT's names, shapes, tied output and last-position logits."""

    def __init__(self, **sizes):
        super().__init__()
        self.config = config = NanoConfig(**sizes)
        d, bias = config.n_embd, config.bias

        def layer():
            attention = {"c_attn": nn.Linear(d, 3 * d, bias), "c_proj": nn.Linear(d, d, bias)}
            mlp = {"c_fc": nn.Linear(d, 4 * d, bias), "c_proj": nn.Linear(4 * d, d, bias)}
            norms = {name: nn.LayerNorm(d, bias=bias) for name in ("ln_1", "ln_2")}
            return nn.ModuleDict({"attn": nn.ModuleDict(attention), "mlp": nn.ModuleDict(mlp), **norms})

        self.transformer = nn.ModuleDict(
            {
                "wte": nn.Embedding(config.vocab_size, d),
                "wpe": nn.Embedding(config.block_size, d),
                "h": nn.ModuleList(layer() for _ in range(config.n_layer)),
                "ln_f": nn.LayerNorm(d, bias=bias),
            }
        )
        self.lm_head = nn.Linear(d, config.vocab_size, bias=False)
        self.lm_head.weight = self.transformer.wte.weight

    def forward(self, ids):
        x = self.transformer.wte(ids) + self.transformer.wpe.weight[: ids.shape[1]]
        for layer in self.transformer.h:
            fused = layer.attn.c_attn(layer.ln_1(x)).chunk(3, dim=2)
            q, k, v = (part.unflatten(2, (self.config.n_head, -1)).transpose(1, 2) for part in fused)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + layer.attn.c_proj(mixed.transpose(1, 2).flatten(2))
            x = x + layer.mlp.c_proj(functional.gelu(layer.mlp.c_fc(layer.ln_2(x))))
        return self.lm_head(self.transformer.ln_f(x)[:, -1:]), None


def scrambled(module, seed=0, spread=0.4):
    """Every weight, gain and bias drawn afresh: usual starts are too near zero or one to expose a mistake."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.copy_(spread * torch.randn(parameter.shape, generator=generator) + (parameter == 1))
    return module


def nano(**sizes):
    return scrambled(NanoGPT(**sizes))


def encoder(*, d=8, H=2, layers=2, final_norm=False, **options):
    layer = nn.TransformerEncoderLayer(d, H, 12, **options)
    norm = nn.LayerNorm(d) if final_norm else None
    return scrambled(nn.TransformerEncoder(layer, layers, norm, enable_nested_tensor=False))


def saved(module, folder, *, shards=1, config=None):
    """As safetensors, whole or in shards, beside a configuration."""
    folder.mkdir(exist_ok=True)
    state = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    (folder / "config.json").write_text(json.dumps(vars(module.config) if config is None else config))
    if shards == 1:
        save_file(state, folder / "model.safetensors")
        return folder
    shard_of = {name: f"part-{place % shards}.safetensors" for place, name in enumerate(state)}
    for shard in set(shard_of.values()):
        save_file({name: state[name] for name in state if shard_of[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    return folder


def opened(model, layout=None, member=None, **settings):
    return open_model(model, layout=layout, settings=settings, member=member)


def check_error(model, real=None):
    """The forward check's error for an opened model, against its own real model or another's."""
    with patch.object(forward_check, "CHECK_TOLERANCE", math.inf):
        return forward_check.check_forward(replace(model, real=real or model.real))
