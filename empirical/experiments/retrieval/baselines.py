"""The Transformer's rivals on qSTR, as stacks: tokens (members, n, N, D_e) → predictions (members, n, N)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from bounds.core.errors import InputError, unknown
from empirical.experiments.retrieval.task import QSTR
from empirical.training.stacked import StackedLinear, StackedMLP, uniform

_FEW_LIVE = 0.3
_GATED_STATE, _GATED_READOUT = 8, 32
_GATES = {"relu": 1, "gru": 3, "lstm": 4}


class FeedForward(nn.Module):
    """The paper's FFN: the whole prompt → N·d ReLU units → ``width`` ReLU units → N predictions.

    It takes the steps of the full network under Adam, with up to five times fewer weights. Inputs that are
    equal up to sign in every prompt have equal gradients up to that sign, so Adam moves their weights
    together, and one weight stands for them all. Those inputs are the positions' own codes, which never
    change, and in the simple task the N copies of the target's code.

    >>> task = QSTR(N=4, d=3)
    >>> model = FeedForward(task, width=8)
    >>> tuple(model(task.sample(5, task.streams("train")).tokens).shape)
    (1, 5, 4)
    """

    def __init__(self, task: QSTR, *, width: int) -> None:
        super().__init__()
        generators, N, d = task.streams("weights"), task.N, task.d
        self.parts, self.simple = [d, task.d_e, task.q * task.d_e], task.simple
        layers = [
            StackedLinear(generators, *sizes) for sizes in pairwise([N * task.token_size, N * d, width, N])
        ]
        first, *rest = (layer.weight.detach() for layer in layers)
        on_data, on_own, on_targets = first.unflatten(2, (N, -1)).split(self.parts, 3)
        on_own = (on_own * task.codes.cpu().sign().unsqueeze(1)).mean((2, 3)).unsqueeze(2)
        on_targets = on_targets.mean(2) if task.simple else on_targets.flatten(2)
        first = torch.cat([on_data.flatten(2), on_targets, on_own], 2)
        # Each unit of the first layer has a row for its inputs, and another for its outputs.
        self.weights = nn.ParameterList([first, *(weight.mT.contiguous() for weight in rest)])
        self.live_share = 1.0
        self.biases = nn.ParameterList(layer.get_parameter("bias").unsqueeze(1) for layer in layers)

    def forward(self, tokens: Tensor) -> Tensor:
        data, own, targets = tokens.split(self.parts, 3)
        # A weight that stands for many meets the sum of their inputs.
        targets = targets[:, :, 0] * tokens.shape[2] if self.simple else targets.flatten(2)
        own = own[:, :1].abs().sum((2, 3)).unsqueeze(2).expand(-1, tokens.shape[1], 1)
        inputs = torch.cat([data.flatten(2), targets, own], 2).mT
        (first, second, third), (shift, *biases) = self.weights, self.biases
        # On long prompts most first-layer ReLUs are dead. They have no gradient, so backward skips them.
        few_live = self.live_share < _FEW_LIVE
        with torch.set_grad_enabled(torch.is_grad_enabled() and not few_live):
            units = torch.baddbmm(shift.mT, first, inputs)
        dead = units.detach().amax((0, 2)) <= 0
        live = (~dead).nonzero()[:, 0]
        self.live_share = len(live) / len(dead)
        if few_live:
            shift, first, second = (rows.index_select(1, live) for rows in (shift.mT, first, second))
            units = torch.baddbmm(shift, first, inputs)
        return torch.baddbmm(biases[1], torch.baddbmm(biases[0], units.relu_().mT, second).relu_(), third)


class BidirectionalRNN(nn.Module):
    """A ``relu``, ``gru`` or ``lstm`` layer each way, and a linear readout of both states.

    The cells and their start are those of ``nn.RNN``, ``nn.GRU`` and ``nn.LSTM``. Both directions of every
    member advance in one product, which is faster than those modules for narrow layers. A position's own code
    is multiplied once for all prompts, and in the simple task the target's code once for all positions.

    >>> task = QSTR(N=4, d=3)
    >>> model = BidirectionalRNN(task, cell="gru", width=8)
    >>> tuple(model(task.sample(5, task.streams("train")).tokens).shape)
    (1, 5, 4)
    """

    def __init__(self, task: QSTR, *, cell: str, width: int) -> None:
        super().__init__()
        if cell not in _GATES:
            raise InputError(unknown("recurrent cell", cell, _GATES))
        generators = task.streams("weights")
        self.cell, self.width = cell, width
        self.parts, self.simple = [task.d, task.d_e, task.q * task.d_e], task.simple
        # Each weight is (members, direction, inputs, gates·width), and each bias has one row.
        self.input_weight, self.input_bias, self.state_weight, self.state_bias = (
            nn.Parameter(uniform(generators, 2, rows, _GATES[cell] * width, bound=width**-0.5))
            for rows in (task.token_size, 1, width, 1)
        )
        self.readout = StackedLinear(generators, 2 * width, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        members, n, N, _ = tokens.shape
        data, own, targets = tokens.split(self.parts, 3)
        on_data, on_own, on_targets = self.input_weight.split(self.parts, 2)
        by_time = torch.stack([own[:, 0], own[:, 0].flip(1)], 1) @ on_own + self.input_bias
        by_prompt = (targets[:, None, :, 0] @ on_targets).flatten(0, 1).mT.contiguous() if self.simple else 0
        if not self.simple:
            data, on_data = torch.cat([data, targets], 3), torch.cat([on_data, on_targets], 2)
        # Arrays are (members·directions, features, n), so that each gate is one block of memory.
        inputs = torch.stack([data, data.flip(2)], 1).flatten(0, 1).permute(2, 0, 3, 1)
        on_data, on_state, bias = (w.flatten(0, 1).mT for w in (on_data, self.state_weight, self.state_bias))
        readout = self.readout.weight.view(2 * members, 1, self.width)
        state = memory = tokens.new_zeros(2 * members, self.width, n)
        outputs = []
        for token, shift in zip(inputs, by_time.flatten(0, 1)[..., None].unbind(1), strict=True):
            driven = torch.baddbmm(shift + by_prompt, on_data, token)
            state, memory = self._step(driven, torch.baddbmm(bias, on_state, state), state, memory)
            outputs.append(torch.bmm(readout, state))
        rightwards, leftwards = torch.stack(outputs).view(N, members, 2, n).unbind(2)
        return (rightwards + leftwards.flip(0) + self.readout.get_parameter("bias")).permute(1, 2, 0)

    def _step(self, driven: Tensor, fed_back: Tensor, state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The next state and the LSTM's memory, from the products with the token and with the state."""
        if self.cell == "relu":
            return (driven + fed_back).relu_(), memory
        if self.cell == "gru":
            reset, keep, new = driven.chunk(3, 1)
            reset_back, keep_back, recalled = fed_back.chunk(3, 1)
            new = torch.addcmul(new, (reset + reset_back).sigmoid_(), recalled).tanh_()
            return torch.lerp(new, state, (keep + keep_back).sigmoid_()), memory
        write, keep, new, read = (driven + fed_back).chunk(4, 1)
        memory = keep.sigmoid() * memory + write.sigmoid() * new.tanh()
        return read.sigmoid() * memory.tanh(), memory


class GatedRNN(nn.Module):
    """A cell shaped for simple qSTR: it adds a token to its state when the token's codes say it is wanted.

    In each direction, state += sigmoid(MLP(the token's codes) − ln N)·V·token. A ReLU layer reads both
    states. The shift by ln N starts the gates so that about one token in all gets through.

    >>> model = GatedRNN([torch.Generator()], N=4, d=3, token_size=9)
    >>> tuple(model(torch.zeros(1, 5, 4, 9)).shape)
    (1, 5, 4)
    """

    def __init__(
        self, generators: Sequence[Generator], *, N: int, d: int, token_size: int, gate_width: int = 64
    ) -> None:
        super().__init__()
        self.d, self.gate_shift = d, math.log(N)
        self.gate = StackedMLP(generators, [token_size - d, gate_width, 1])
        self.value = StackedLinear(generators, token_size, _GATED_STATE, bias=False)
        self.readout = StackedMLP(generators, [2 * _GATED_STATE, _GATED_READOUT, 1])

    def forward(self, tokens: Tensor) -> Tensor:
        updates = (self.gate(tokens[..., self.d :]) - self.gate_shift).sigmoid() * self.value(tokens)
        # The gate ignores the state, so each recurrence is a running sum. Only one counts the own token.
        rightwards = updates.cumsum(2)
        leftwards = rightwards[:, :, -1:] - rightwards
        return self.readout(torch.cat([rightwards, leftwards], -1)).squeeze(-1)
