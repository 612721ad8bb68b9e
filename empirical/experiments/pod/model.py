"""The feed-forward → attention → feed-forward model of the POD rate, as a stack of mixed head dimensions.

    Ĥ_t = F̂( Σ_s softmax_s[ (W_Q ĥ_t)ᵀ W_K ĥ_s ] · W_V ĥ_s ),    ĥ_s = f̂(u_s, z_s)

f̂ has ``m_FF`` sinusoidal units on u, and a linear skip. Its output layer is linear, so it is folded into
W_Q, W_K and W_V. F̂ is linear plus a small tanh branch. Sequences run along the last axis of every tensor,
which lets the processor vectorise over them although N and m_h are small.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Generator, Tensor, nn

from empirical.training.sinusoids import frequency_ladder, whitening
from empirical.training.stacked import normal

READOUT_UNITS = 8

START_SCALE = 0.01
"""The spread of W_Q, W_K and W_V at the start."""

VALUE_GAIN = 0.01
"""The value and F̂ are the identity plus this much of their weights. At full gain, Adam's jitter in them
would drown the small modes of the kernel."""


class PodStack(nn.Module):
    """One model per generator, each with its own ``m_h``. Equal neighbours share batched products.

    ``rows`` holds W_Q, W_K and W_V of each member in turn: 2·m_h + 1 rows each.
    """

    whitening: Tensor
    owners: Tensor

    def __init__(self, generators: Sequence[Generator], *, m_h: Sequence[int], m_FF: int) -> None:
        super().__init__()
        self.members = members = len(generators)
        self.groups = [(len(list(group)), width) for width, group in groupby(m_h)]
        ladder = frequency_ladder(m_FF // 2)
        cells = torch.arange(8 * m_FF)
        even_tokens = torch.stack([(cells + 0.5) / len(cells), (-1.0) ** cells])
        self.register_buffer("whitening", whitening(_features(ladder[None], even_tokens[None])[0]))
        self.register_buffer("owners", torch.repeat_interleave(2 * torch.tensor(m_h) + 1))
        rows = [
            torch.randn(2 * width + 1, m_FF + 3, generator=own)
            for width, own in zip(m_h, generators, strict=True)
        ]
        self.frequencies = nn.Parameter(ladder.repeat(members, 1))
        self.rows = nn.Parameter(START_SCALE * torch.cat(rows))
        self.unit_weights = nn.Parameter(normal(generators, READOUT_UNITS, 1))
        self.unit_biases = nn.Parameter(normal(generators, READOUT_UNITS, 1))
        self.unit_outputs = nn.Parameter(torch.zeros(members, READOUT_UNITS, 1))
        self.slope = nn.Parameter(torch.zeros(members, 1))
        self.offset = nn.Parameter(torch.zeros(members, 1))

    def forward(self, tokens: Tensor) -> Tensor:
        """(members, 2, N, sequences) → (members, N, sequences)."""
        logits, value_changes = self._logits_and_values(tokens)
        values = torch.add(tokens[:, 1:], value_changes, alpha=VALUE_GAIN)
        mixed = (logits.softmax(2) * values).sum(2).flatten(1)
        units = torch.addcmul(self.unit_biases, self.unit_weights, mixed.unsqueeze(1)).tanh()
        change = torch.addcmul(self.offset, self.slope, mixed) + (self.unit_outputs * units).sum(1)
        return torch.add(mixed, change, alpha=VALUE_GAIN).view_as(tokens[:, 0])

    def _logits_and_values(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """As (members, query, key, sequences) and (members, 1, key, sequences)."""
        sizes = [members for members, _ in self.groups]
        rows = (self.rows @ self.whitening).split([members * (2 * m_h + 1) for members, m_h in self.groups])
        logits, values = [], []
        for (members, m_h), own_rows, frequencies, own_tokens in zip(
            self.groups, rows, self.frequencies.split(sizes), tokens.flatten(2).split(sizes), strict=True
        ):
            projected = torch.bmm(own_rows.view(members, 2 * m_h + 1, -1), _features(frequencies, own_tokens))
            query, key, value = projected.unflatten(2, tokens.shape[2:]).split([m_h, m_h, 1], 1)
            logits.append((query.unsqueeze(3) * key.unsqueeze(2)).sum(1))
            values.append(value)
        return torch.cat(logits), torch.cat(values)

    def audit_layout(self, member: int) -> dict[str, Any]:
        """The features (sin ωu, cos ωu, u, z) are a sine layer plus a skip. The constant one is a bias."""
        stored = self.state_dict()
        own = {name: stored[name][member] for name in stored.keys() - {"rows", "whitening", "owners"}}
        rows = (stored["rows"] @ stored["whitening"])[stored["owners"] == member]
        rows[-1] *= VALUE_GAIN
        rows[-1, -2] += 1
        pairs, m_h = len(own["frequencies"]), len(rows) // 2
        waves, phases, skip = (
            rows.new_zeros(2 * pairs + 2, 2),
            rows.new_zeros(2 * pairs + 2),
            rows.new_zeros(2 * pairs + 2, 2),
        )
        waves[:-2, 0], phases[pairs:-2], skip[-2:] = own["frequencies"].repeat(2), torch.pi / 2, torch.eye(2)
        state = {"layers.0.waves": waves, "layers.0.waves.bias": phases, "layers.0.skip": skip}
        for role, part in zip("qkv", rows.split([m_h, m_h, 1]), strict=True):
            state[f"layers.0.{role}"], state[f"layers.0.{role}.bias"] = part[:, :-1], part[:, -1]
        state |= {
            "units": own["unit_weights"],
            "units.bias": own["unit_biases"].flatten(),
            "output": VALUE_GAIN * own["unit_outputs"].T,
            "slope": 1 + VALUE_GAIN * own["slope"][None],
            "slope.bias": VALUE_GAIN * own["offset"],
        }

        def linear(tensor: str) -> dict:
            return {"step": "linear", "tensor": tensor}

        def with_skip(first: str, activation: str, *rest: dict, skip: str) -> dict:
            branch = [linear(first), {"step": "activation", "name": activation}, *rest]
            return {"step": "sum", "branches": [branch, [linear(skip)]]}

        layer = [with_skip("waves", "sin", skip="skip"), {"step": "attention", "q": "q", "k": "k", "v": "v"}]
        final = [with_skip("units", "tanh", linear("output"), skip="slope")]
        return {"tensors": state, "H": 1, "logit_scale": 1.0, "layer": layer, "final": final}

    def audit_forward(self, batch: Tensor, member: int) -> Tensor:
        return self(batch.permute(2, 1, 0).repeat(self.members, 1, 1, 1))[member, None]


def _features(frequencies: Tensor, tokens: Tensor) -> Tensor:
    """(sin ωu, cos ωu, u, z, 1), of shape (members, m_FF + 3, tokens)."""
    phases = frequencies.unsqueeze(2) * tokens[:, :1]
    return torch.cat([phases.sin(), phases.cos(), tokens, torch.ones_like(tokens[:, :1])], 1)
