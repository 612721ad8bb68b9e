"""The module's input, until the first operation that shows how it is cut into tokens."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from empirical.audits.network.steps import Step
from empirical.audits.network.token_steps import Cut
from empirical.audits.recorded.flow import BATCH, Flow
from empirical.audits.recorded.graph import Unreadable


@dataclass(frozen=True, eq=False)
class Raw:
    """The input after it was only rearranged, or changed entry by entry."""

    places: Tensor
    """Each entry's index in the flattened batch."""
    waiting: tuple[Callable[[int], Step], ...] = ()
    """The steps so far, each for tokens of a width that is not known yet."""

    def then(self, step: Step) -> "Raw":
        return self.then_at_width(lambda width: step)

    def then_at_width(self, step: Callable[[int], Step]) -> "Raw":
        return replace(self, waiting=(*self.waiting, step))


class Input:
    """Remembers how examples of one shape became tokens, which must be the same wherever they are used."""

    def __init__(self, example: Tensor) -> None:
        self.shape, self.size = tuple(example.shape), example.numel()
        self.places = torch.empty(0)
        """As `Cut.places`. Empty until the input is used."""
        self.is_ids = False

    def raw(self) -> Raw:
        return Raw(torch.arange(BATCH * self.size).view(BATCH, *self.shape))

    def flow(self, stream: Flow | Raw) -> Flow:
        """The input's tokens are what lies along its last axis when it is first computed with."""
        if isinstance(stream, Flow):
            return stream
        width = stream.places.shape[-1]
        rows = stream.places.reshape(-1, width)
        order = (rows[:, 0] // self.size).argsort(stable=True)
        places = rows[order][: len(rows) // BATCH]
        if not torch.equal(
            rows[order], torch.cat([places + example * self.size for example in range(BATCH)])
        ):
            raise Unreadable("mixes the examples of a batch")
        if self.is_ids or (self.places.numel() and not torch.equal(places, self.places)):
            raise Unreadable("reads its input twice, as different tokens")
        self.places = places
        entries = (order.argsort()[:, None] * width + torch.arange(width)).view(stream.places.shape)
        return Flow(tuple(step(width) for step in stream.waiting), len(places), width, entries)

    def ids(self, stream: Flow | Raw) -> Flow:
        """Token ids, as tokens of width 1."""
        if isinstance(stream, Flow) or stream.waiting:
            raise Unreadable("looks up something other than its input's ids")
        flow = self.flow(replace(stream, places=stream.places[..., None]))
        self.is_ids = True
        if len(self.shape) != 1 or not self._uncut():
            raise Unreadable("rearranges its token ids")
        return flow

    def steps(self) -> tuple[Step, ...]:
        """A step that cuts an example, unless it already is a sequence of tokens."""
        return (
            ()
            if self.is_ids or (self.places.shape == self.shape and self._uncut())
            else (Cut(self.shape, self.places),)
        )

    def _uncut(self) -> bool:
        return torch.equal(self.places.flatten(), torch.arange(self.size))
