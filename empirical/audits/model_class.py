"""The class of networks that holds an audited model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bounds import Architecture
from bounds.covering import Chain
from bounds.risk import RoundedNorms, round_up_norms
from empirical.audits.network.blocks import Blocks
from empirical.audits.network.changes import Changes
from empirical.audits.network.measure import Measured
from empirical.audits.network.steps import Embedding
from empirical.audits.saved.network import Network

_GRID_BASE = 2.0**-10
"""Where the grid of norms starts. It must not depend on the model."""


@dataclass(frozen=True)
class ModelClass:
    network: Network
    measured: Measured
    changes: Changes

    def as_measured(self, B_x: float, doubts: Sequence[str]) -> Architecture:
        """All networks of this shape whose norms are at most the measured ones."""
        blocks = Blocks(self.measured, self.changes).of(self.network.steps)
        return Architecture(blocks, B_x=B_x, readout="all", indication=doubts)

    def output_radius(self, B_x: float) -> Any:
        """A bound on the output's norm, as a sympy number, since it may lie past the range of floats."""
        return Chain(Blocks(self.measured, self.changes).of(self.network.steps)).on(radius=B_x).radius

    def on_a_grid(
        self, B_x: float, doubts: Sequence[str], *, B_x_from_data: bool = False
    ) -> tuple[Architecture, RoundedNorms]:
        """The class with each norm rounded up to a grid fixed in advance, and the price of the choice."""
        # Token ids have norm 1 whatever the data.
        B_x_from_data = B_x_from_data and not isinstance(self.network.body[0], Embedding)
        norms = [B_x] if B_x_from_data else []

        def note(norm: float) -> float:
            norms.append(norm)
            return norm

        noted = Blocks(self.measured, self.changes, note)
        noted.of(self.network.steps)
        rounded = round_up_norms(norms, base=_GRID_BASE, rank_limits=noted.rank_limits)
        ceilings = dict(zip(norms, rounded.norms, strict=True))
        blocks = Blocks(self.measured, self.changes, ceilings.__getitem__).of(self.network.steps)
        radius = ceilings[B_x] if B_x_from_data else B_x
        return Architecture(blocks, B_x=radius, readout="all", indication=doubts), rounded
