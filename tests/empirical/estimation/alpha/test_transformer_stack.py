"""The stack against a Transformer made of torch's own modules, into which one member's weights are copied."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from empirical.estimation.alpha.features import Ids, Vectors
from empirical.estimation.alpha.transformer_stack import GeneralStack, Shape
from empirical.training.loop import fine_adam, train
from empirical.training.streams import stream

SHAPE = Shape(m_FF=24, H=1, L=1, channels=2, positions=True, sinusoids=True, read_at="each")
TOKENS = torch.randn(40, 5, 3, generator=stream(0))


def stack(widths, tokens=TOKENS, **changes):
    inputs = Vectors(tokens.flatten(0, 1), 16) if tokens.is_floating_point() else Ids(7, 16)
    generators = [stream(m_h) for m_h in widths]
    return GeneralStack(
        generators, widths, inputs, N=tokens.shape[1], outputs=2, shape=replace(SHAPE, **changes)
    )


def linear(weight, bias=None):
    module = nn.Linear(*weight.T.shape, bias=bias is not None)
    module.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias.flatten()}))
    return module


class TorchLayer(nn.Module):
    """``nn.MultiheadAttention`` has one width throughout, so each head is filled with zeros up to it."""

    def __init__(self, layer, member, H, table_gain):
        super().__init__()
        fixed = table_gain * layer.from_fixed[member] * layer.fixed_gains
        weights = torch.cat([fixed, layer.from_learnt[member] * layer.learnt_gains], 1)
        self.width = width = weights.shape[1]
        query, key, value = (
            nn.functional.pad(part, (0, 0, 0, width - part.shape[1])).flatten(0, 1)
            for part in weights.unflatten(0, (H, -1)).split(layer.sizes, 1)
        )
        self.attention = nn.MultiheadAttention(H * width, H, bias=False, batch_first=True)
        projection = nn.functional.pad(torch.cat([query * width**0.5, key, value]), (0, (H - 1) * width))
        self.attention.load_state_dict(
            {"in_proj_weight": projection, "out_proj.weight": torch.eye(H * width)}
        )
        self.used = torch.arange(H * width) % width < layer.sizes[2]
        parts = (part[member].split(layer.after_sizes) for part in (layer.after, layer.after_bias))
        expand, self.skip = map(linear, *parts)
        self.branch = nn.Sequential(expand, nn.GELU(), linear(layer.contract[member]))

    def forward(self, features, present):
        x = nn.functional.pad(features, (0, self.attention.embed_dim - self.width))
        mixed = self.attention(x, x, x, key_padding_mask=~present)[0][..., self.used]
        return self.skip(mixed) + self.branch(mixed)


@pytest.mark.parametrize("N", [5, 20], ids=["short", "long enough for matrix products"])
@pytest.mark.parametrize("ids", [False, True], ids=["vectors", "ids"])
@pytest.mark.parametrize(("H", "L"), [(1, 1), (2, 2)])
@torch.no_grad()
def test_a_member_is_a_transformer_of_torch_modules(N, ids, H, L):
    random = stream(1)
    tokens = torch.randint(7, (9, N), generator=random) if ids else torch.randn(9, N, 3, generator=random)
    present = (torch.rand(9, N, generator=random) < 0.7).index_fill(1, torch.tensor(2), True)
    model = stack([4, 3], tokens, H=H, L=L)
    for weights in model.parameters():  # far from the start, so that attention is far from uniform
        weights += (0.06 if ids else 0.2) * torch.randn(weights.shape, generator=random)

    if ids:
        gain = model.inputs.read(torch.ones(1, 1, 7), torch.tensor([0])).item()
        fixed = nn.functional.one_hot(tokens, 7).float()
        units = nn.Embedding.from_pretrained(gain * model.units[1].T)(tokens)
    else:
        gain, fixed = 1, model.inputs(tokens)[1].view(-1, N, 9).permute(2, 1, 0)
        units = linear(model.units[1])(tokens)
    learnt = nn.GELU()(units + nn.Embedding.from_pretrained(model.biases[1, :, :, 0].T)(torch.arange(N)))
    for block in model.blocks:
        learnt = learnt + TorchLayer(block, 1, H, gain)(torch.cat([fixed, learnt], 2), present)
    expected = TorchLayer(model.last, 1, H, gain)(torch.cat([fixed, learnt], 2), present)

    assert expected.std(1).min() > 1e-4
    real = [outputs[kept] for outputs, kept in zip(expected, present, strict=True)]
    for place, wanted in {
        "each": expected,
        "first": torch.stack([outputs[:1] for outputs in real]),
        "last": torch.stack([outputs[-1:] for outputs in real]),
        "mean": torch.stack([outputs.mean(0, keepdim=True) for outputs in real]),
    }.items():
        model.read_at = place
        torch.testing.assert_close(model(tokens, present)[9:], wanted, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(model.member(1)(tokens, present), wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("changes", [{}, {"H": 2}, {"L": 2}])
def test_a_narrow_member_trains_as_it_would_alone(changes):
    def trained(widths):
        model = stack(widths, **changes)
        train(
            model,
            lambda step: (model(TOKENS).view(-1, 40, 5, 2) - TOKENS[..., :2]).square().sum((1, 2, 3)),
            steps=10,
            adam=fine_adam(0.01),
        )
        return model(TOKENS)[:40]

    torch.testing.assert_close(trained([1, 6]), trained([1]), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("positions", [False, True])
def test_only_position_codes_tell_the_order(positions):
    model = stack([3], positions=positions)
    assert torch.allclose(model(TOKENS.flip(1)).flip(1), model(TOKENS), atol=1e-6) != positions


def test_coordinates_with_one_or_two_values_get_no_sinusoids():
    tokens = torch.stack([TOKENS[..., 0], TOKENS[..., 1].sign(), torch.zeros(40, 5)], -1)
    model = stack([3], tokens)
    assert model.inputs.waves.count_nonzero(0).tolist() == [16, 0, 0]
    assert model(tokens).isfinite().all()
