"""A tensor that depends on the input: the steps that made its tokens, and where each of its entries stands.

Reshaping, transposing and indexing move entries and compute nothing, so they change ``places`` alone. The
next operation that computes then finds out whether it meets whole tokens, and which.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from empirical.audits.network.steps import Activation, Branches, Linear, Step, walk
from empirical.audits.network.token_steps import Flatten, Scale, Select
from empirical.audits.recorded.tape import Unreadable

MAX_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class Raw:
    """The input until an operation shows how it is cut into tokens."""

    places: Tensor
    """Each entry's index in the flattened example."""
    waiting: tuple[Callable[[int], Step], ...] = ()
    """The steps so far, each for tokens of a width that is not known yet."""

    def then(self, *steps: Step) -> "Raw":
        return replace(self, waiting=(*self.waiting, *(lambda _, step=step: step for step in steps)))


@dataclass(frozen=True, eq=False)
class Flow:
    steps: tuple[Step, ...]
    tokens: int
    width: int
    places: Tensor
    """Shaped as the real tensor: each entry's index in the steps' flat (tokens, width) output."""

    def then(self, *steps: Step) -> "Flow":
        """Append steps that keep every entry in its place."""
        return replace(self, steps=self.steps + steps)

    def mapped(self, steps: tuple[Step, ...], width: int) -> "Flow":
        """Replace the steps by ones that change the tokens' width. A token must lie along the last axis."""
        places = self.places[..., :1] // self.width * width + torch.arange(width)
        return replace(self, steps=steps, width=width, places=places)

    def in_order(self) -> bool:
        return torch.equal(self.places.flatten(), torch.arange(self.tokens * self.width))

    def settled(self) -> "Flow":
        """Add steps that drop the tokens and coordinates which indexing left out."""
        if self.in_order():
            return self
        uses = self.places.flatten().bincount(minlength=self.tokens * self.width).view(self.tokens, -1)
        tokens, coordinates = uses.any(1).nonzero()[:, 0], uses.any(0).nonzero()[:, 0]
        first, count, steps = int(tokens[0]), len(tokens), self.steps
        if (uses[first : first + count, coordinates] != 1).any():
            raise Unreadable("repeats or splits its tokens, or picks other than one run of them")
        if len(coordinates) < self.width:
            # Steps that treat all coordinates alike may follow the map.
            place = max((p for p, s in enumerate(steps) if not isinstance(s, Activation | Scale)), default=0)
            linear = steps[place] if steps else None
            if not isinstance(linear, Linear):
                raise Unreadable("splits its tokens, other than straight after a linear map")
            steps = (*steps[:place], linear.rows(coordinates), *steps[place + 1 :])
        if count < self.tokens:
            stop = first + count if first + count < self.tokens else None
            steps += (Select(-1 if count == 1 and stop is None else first, stop),)
        rank = uses.any(0).cumsum(0) - 1
        places = (self.places // self.width - first) * len(coordinates) + rank[self.places % self.width]
        return replace(self, steps=steps, tokens=count, width=len(coordinates), places=places)

    def by_token(self) -> "Flow":
        """Settled, with one token along the last axis. Tokens that were flattened there become one."""
        flow = self.settled()
        rows = flow.places.reshape(-1, flow.places.shape[-1])
        one_token_a_row = rows.equal(rows[:, :1] // flow.width * flow.width + flow.order)
        if one_token_a_row and rows.shape[1] == flow.width:
            return flow
        if len(rows) == 1:
            return replace(flow.then(Flatten(flow.tokens, flow.width)), tokens=1, width=rows.shape[1])
        raise Unreadable("acts on an axis other than that of a token's coordinates")

    def pooled(self, step: Step) -> "Flow":
        """Append a step that pools the tokens, which must lie along the last axis, into one."""
        flow = self.settled()
        firsts = flow.places[..., :1] % flow.width
        if not flow.places.equal(firsts + flow.width * torch.arange(flow.tokens)):
            raise Unreadable("pools over an axis other than that of the tokens")
        return replace(flow.then(step), tokens=1, places=firsts[..., 0])

    @property
    def order(self) -> Tensor:
        """The coordinates that lie along the last axis."""
        return self.places.reshape(-1, self.places.shape[-1])[0] % self.width

    def spread(self, constant: Tensor) -> Tensor:
        """A tensor that is broadcast against this settled flow, as (tokens, width)."""
        entries = constant.new_empty(self.tokens * self.width)
        entries[self.places] = constant.expand(self.places.shape)
        return entries.view(self.tokens, self.width)


FlowOf = Callable[[Tensor], Flow]
"""The flow whose entries have these ids."""


def shared_steps(*flows: Flow) -> tuple[Step, ...]:
    pairs = enumerate(zip(*(flow.steps for flow in flows), strict=False))
    shortest = min(len(flow.steps) for flow in flows)
    return flows[0].steps[: next((place for place, steps in pairs if len(set(steps)) > 1), shortest)]


def joined(first: Flow, second: Flow, *, multiplied: bool) -> Flow:
    """The sum or product of two flows, as branches from the last step that they share."""
    first, second = first.settled(), second.settled()
    if first.width != second.width or not torch.equal(first.places, second.places):
        raise Unreadable("joins tensors whose tokens do not line up")
    shared = shared_steps(first, second)
    branches = Branches((second.steps[len(shared) :], first.steps[len(shared) :]), multiplied)
    # A step that two branches both need is counted in each, and nesting such branches doubles the count.
    if any(count == MAX_STEPS for count, _ in enumerate(walk([branches]))):
        raise Unreadable(f"has skip connections that unfold into more than {MAX_STEPS:,} steps")
    return replace(first, steps=(*shared, branches))
