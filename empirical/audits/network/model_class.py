"""The class of networks that holds an audited model, as blocks of `bounds.covering`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from bounds import Architecture, covering
from bounds.covering import Block, Chain, Matrix
from bounds.risk import RoundedNorms, round_up_norms
from empirical.audits.network import steps, token_steps
from empirical.audits.network.measure import Measured, Part
from empirical.audits.network.network import Network
from empirical.audits.network.norms import Norms

_GRID_BASE = 2.0**-10
"""Where the grid of norms starts. It must not depend on the model."""


def output_radius(net: Architecture) -> Any:
    """A bound on the output's norm, as a sympy number, since it may lie past the range of floats."""
    return Chain(net.blocks).on(radius=net.B_x).radius


@dataclass(frozen=True)
class ModelClass:
    """All networks of one shape whose norms are at most ``ceiling(measured norm)``.

    ``ceiling`` is called once for each norm that the class depends on. A matrix that has an entry in
    ``changes`` is also held near its start.
    """

    network: Network
    measured: Measured
    changes: Measured = field(default_factory=dict)
    ceiling: Callable[[float], float] = float
    note_rank: Callable[[int], object] = int
    """Is told, for each change whose rank was read, the largest rank that it could have had."""

    def architecture(self, B_x: float, doubts: Sequence[str] = ()) -> Architecture:
        return Architecture(self._blocks(self.network.steps), B_x=B_x, readout="all", indication=doubts)

    def on_a_grid(
        self, B_x: float, doubts: Sequence[str], *, B_x_from_data: bool = False
    ) -> tuple[Architecture, RoundedNorms]:
        """The class with each norm rounded up to a grid fixed in advance, and the price of the choice."""
        # Token ids have norm 1 whatever the data.
        B_x_from_data = B_x_from_data and not self.network.vocabulary
        norms = [B_x] if B_x_from_data else []
        rank_limits: list[int] = []

        def note(norm: float) -> float:
            norms.append(norm)
            return norm

        replace(self, ceiling=note, note_rank=rank_limits.append)._blocks(self.network.steps)
        rounded = round_up_norms(norms, base=_GRID_BASE, rank_limits=rank_limits)
        ceilings = dict(zip(norms, rounded.norms, strict=True))
        radius = ceilings[B_x] if B_x_from_data else B_x
        return replace(self, ceiling=ceilings.__getitem__).architecture(radius, doubts), rounded

    def _blocks(self, chain: Sequence[steps.Step]) -> list[Block]:
        return [block for step in chain for block in self._of_step(step)]

    def _of_step(self, step: steps.Step) -> list[Block]:
        match step:
            case steps.Linear():
                return [covering.Multiply(self._matrix(step.weight)), *self._shifts(step.bias)]
            case steps.Embedding() | token_steps.Gain():
                # Token ids are one-hot vectors, for an architecture whose B_x is 1.
                diagonal = isinstance(step, token_steps.Gain)
                return [covering.Multiply(self._matrix(step.weight, diagonal=diagonal))]
            case steps.Norm():
                kind = covering.LayerNorm if step.centred else covering.RMSNorm
                return [kind(step.width, epsilon=step.epsilon)]
            case steps.Activation(name="sin"):
                return [covering.Activation(lipschitz=1)]
            case steps.Activation():
                return [covering.Activation(step.name.removesuffix("_tanh"))]
            case steps.Projection():
                return [covering.Projection(step.radius)]
            case steps.Branches():
                branches = [Chain(*self._blocks(branch)) for branch in step.branches]
                return [covering.Product(*branches) if step.multiplied else covering.Sum(*branches)]
            case steps.Attention():
                enlarge = [covering.AppendOne(step.q.weight.shape[1])] if step.biased else []
                return [*enlarge, covering.Sum(*self._heads(step)), *self._shifts(step.o.bias)]
            case token_steps.Cut() | token_steps.Centre():
                # Centring is an orthogonal projection, so it enlarges neither a radius nor an error.
                return []
            case token_steps.Shift():
                return self._shifts(step.weight)
            case token_steps.Insert():
                # A class token is a shift of a new token that is zero.
                (shift,) = self._shifts(step.weight)
                shift.added_tokens = step.count
                return [shift]
            case token_steps.Scale():
                return [covering.Scale(step.factor)]
            case token_steps.Select():
                return [covering.ReadPosition()]
            case token_steps.Mean():
                return [covering.MeanPool()]
            case token_steps.Flatten():
                return [covering.Flatten(step.N, step.width)]
        raise TypeError(f"no block for {step!r}")

    def _heads(self, attention: steps.Attention) -> list[Block]:
        def matrix(head: int, role: str) -> Matrix:
            return self._matrix(steps.OfHead(attention, head, role))

        if not attention.turns:
            return [covering.Head(Q=matrix(head, "Q"), V=matrix(head, "V")) for head in range(attention.H)]
        size = attention.q.weight.shape[0] // attention.k.weight.shape[0]
        return [
            covering.RotaryHeads(
                queries=[matrix(head, "q") for head in range(first, first + size)],
                key=matrix(first, "k"),
                value=matrix(first, "v"),
                outputs=[matrix(head, "o") for head in range(first, first + size)],
                logit_scale=attention.logit_scale,
            )
            for first in range(0, attention.H, size)
        ]

    def _shifts(self, weight: steps.Weight | None) -> list[Block]:
        return [covering.Shift(self._matrix(weight))] if weight else []

    def _matrix(self, part: Part, *, diagonal: bool = False) -> Matrix:
        def within(norms: Norms) -> Matrix:
            (rows, columns), rank = norms.shape, norms.rank_limit
            matrix = partial(Matrix, rows=rows, B_11=self.ceiling(norms.entrywise), name=part.label)
            if diagonal:
                return matrix(columns=rows, entries=rows, norm=self.ceiling(float(norms.row_norms.max())))
            matrix = partial(matrix, columns=columns, norm=self.ceiling(norms.spectral))
            if isinstance(part, steps.Weight) and len(part.shape) == 1:
                return matrix()
            worth_factoring = rank * (rows + columns) < rows * columns
            return matrix(rank=rank if worth_factoring else None, B_21=self.ceiling(norms.l21))

        whole, change = within(self.measured[part]), self.changes.get(part)
        if change is None:
            return whole
        self.note_rank(min(self.measured[part].shape))
        frozen = Matrix(rows=whole.rows, columns=whole.columns, norm=0)
        return replace(whole, change=within(change) if change.rank_limit else frozen)
