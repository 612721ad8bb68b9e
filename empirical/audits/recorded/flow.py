"""A tensor that depends on the input: the steps that made its tokens, and where each of its entries stands.

Reshaping, transposing and indexing move entries and compute nothing, so they are done to ``places`` alone.
The next operation that computes then finds out whether it meets whole tokens, and which.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from empirical.audits.network.steps import Branches, Step, walk
from empirical.audits.network.token_steps import Flatten, Select
from empirical.audits.recorded.graph import Unreadable

BATCH = 3
"""Examples in a traced batch. With one, an operation that mixes examples would not show."""
MAX_STEPS = 20_000


@dataclass(frozen=True, eq=False)
class Flow:
    steps: tuple[Step, ...]
    tokens: int
    width: int
    places: Tensor
    """Shaped as the real tensor: each entry's index in the steps' flat (BATCH, tokens, width) output."""

    def then(self, *steps: Step) -> "Flow":
        """After steps that keep every entry in its place."""
        return replace(self, steps=self.steps + steps)

    def then_at_width(self, step: Callable[[int], Step]) -> "Flow":
        return self.then(step(self.width))

    def mapped(self, step: Step, width: int) -> "Flow":
        """After a step that gives each token another width. The tokens must lie along the last axis."""
        tokens = self.places[..., :1] // self.width
        return Flow((*self.steps, step), self.tokens, width, tokens * width + torch.arange(width))

    def settled(self) -> "Flow":
        """With a step for the tokens that indexing has dropped, so that each entry stands exactly once."""
        example, token, coordinate = torch.unravel_index(self.places, (BATCH, self.tokens, self.width))
        first, count = int(token.min()), int(token.max() - token.min()) + 1
        if not self.places.numel() == len(self.places.unique()) == BATCH * count * self.width:
            raise Unreadable("splits its tokens, or picks other than one run of them from every example")
        if count == self.tokens:
            return self
        stop = first + count if first + count < self.tokens else None
        select = Select(-1 if count == 1 and stop is None else first, stop)
        places = (example * count + token - first) * self.width + coordinate
        return Flow((*self.steps, select), count, self.width, places)

    def by_token(self) -> "Flow":
        """Settled, with one token along the last axis. Tokens that were flattened there become one."""
        flow = self.settled()
        length = flow.places.shape[-1]
        starts = flow.places[..., :1]
        whole = (flow.places == starts + torch.arange(length)).all() and not (starts % length).any()
        if whole and length == flow.width:
            return flow
        if whole and length == flow.tokens * flow.width:
            return Flow((*flow.steps, Flatten(flow.tokens, flow.width)), 1, length, flow.places)
        raise Unreadable("acts on an axis other than that of a token's coordinates")

    def in_order(self) -> bool:
        """Whether the entries run by example, then by token, then by coordinate."""
        return torch.equal(self.places.flatten(), torch.arange(BATCH * self.tokens * self.width))

    def spread(self, constant: Tensor) -> Tensor:
        """A tensor that is broadcast against this settled flow, as (BATCH, tokens, width)."""
        if torch.broadcast_shapes(constant.shape, self.places.shape) != self.places.shape:
            raise Unreadable("broadcasts its tokens to a larger shape")
        entries = constant.expand(self.places.shape).flatten()[self.places.flatten().argsort()]
        return entries.view(BATCH, self.tokens, self.width)


def joined(first: Flow, second: Flow, *, multiplied: bool) -> Flow:
    """The sum or product of two flows, as branches from the last step that they share."""
    first, second = first.settled(), second.settled()
    if first.width != second.width or not torch.equal(first.places, second.places):
        raise Unreadable("joins tensors whose tokens do not line up")
    pairs = enumerate(zip(first.steps, second.steps, strict=False))
    shared = next((place for place, (a, b) in pairs if a != b), min(len(first.steps), len(second.steps)))
    branches = Branches((second.steps[shared:], first.steps[shared:]), multiplied)
    # A step that two branches both need is counted in each, and nesting such branches doubles the count.
    if any(count == MAX_STEPS for count, _ in enumerate(walk([branches]))):
        raise Unreadable(f"has skip connections that unfold into more than {MAX_STEPS:,} steps")
    return replace(first, steps=(*first.steps[:shared], branches))
