"""Turn a network's steps and measured norms into blocks of `bounds.covering`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch import Tensor

from bounds import covering
from bounds.covering import Block, Chain, Matrix
from empirical.audits.network import steps, token_steps
from empirical.audits.network.changes import Change, Changes
from empirical.audits.network.measure import Measured
from empirical.audits.network.norms import Norms
from empirical.audits.network.steps import Step, Weight


class Blocks:
    """Describes the class of all networks whose norms are at most ``ceiling(measured norm)``.

    ``ceiling`` is called once for each norm that the class depends on. A weight that has an entry in
    ``changes`` is also held near its start.
    """

    def __init__(
        self, measured: Measured, changes: Changes, ceiling: Callable[[float], float] = float
    ) -> None:
        self.measured, self.changes, self.ceiling = measured, changes, ceiling
        self.rank_limits: list[int] = []
        """For each change whose rank was read, the largest that it could have had."""

    def of(self, chain: Sequence[Step]) -> list[Block]:
        return [block for step in chain for block in self._of_step(step)]

    def _of_step(self, step: Step) -> list[Block]:
        match step:
            case steps.Linear():
                return [covering.Multiply(self._weight(step.weight)), *self._shifts(step.bias)]
            case steps.Embedding():
                # Token ids are one-hot vectors, for an architecture whose B_x is 1.
                return [covering.Multiply(self._weight(step.weight))]
            case steps.Norm():
                kind = covering.LayerNorm if step.centred else covering.RMSNorm
                normalise = kind(step.width, epsilon=step.epsilon)
                return [normalise, *self._gains(step.gain), *self._shifts(step.bias)]
            case steps.Activation(name="sin"):
                return [covering.Activation(lipschitz=1)]
            case steps.Activation():
                return [covering.Activation(step.name.removesuffix("_tanh"))]
            case steps.Projection():
                return [covering.Projection(step.radius)]
            case steps.Branches():
                branches = [Chain(*self.of(branch)) for branch in step.branches]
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
            case token_steps.Gain():
                return self._gains(step.weight)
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
        heads, changes = self.measured.heads[attention], self.changes.heads.get(attention)
        where = "" if attention.layer is None else f"layer {attention.layer} "

        def matrix(head: int, role: str) -> Matrix:
            # A product's spectrum is as long as the head dimension, which bounds its rank for any weights.
            norms = heads[head].covered[role]
            whole = self._matrix(norms, len(norms.spectrum), f"{where}head {head} {role}")
            return self._held_near_start(whole, changes[head][role] if changes else None)

        if not attention.turns:
            return [covering.Head(Q=matrix(head, "Q"), V=matrix(head, "V")) for head in range(attention.H)]
        size = attention.H // attention.key_heads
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

    def _gains(self, gain: Weight | None) -> list[Block]:
        return [covering.Multiply(self._vector(gain, self._diagonal))] if gain else []

    def _shifts(self, *weights: Weight | None) -> list[Block]:
        return [covering.Shift(self._weight(weight)) for weight in weights if weight]

    def _weight(self, weight: Weight) -> Matrix:
        if weight in self.measured.vectors:
            return self._vector(weight, self._column)
        whole = self._matrix(self.measured.matrices[weight], min(weight.shape), weight.label)
        return self._held_near_start(whole, self.changes.matrices.get(weight))

    def _held_near_start(self, whole: Matrix, change: Change | None) -> Matrix:
        if change is None:
            return whole
        self.rank_limits.append(int(min(whole.rows, whole.columns)))
        if change.norms is None:
            return _frozen(whole)
        return replace(whole, change=self._matrix(change.norms, change.rank, whole.name))

    def _vector(self, weight: Weight, as_matrix: Callable[[Tensor, str], Matrix]) -> Matrix:
        whole = as_matrix(self.measured.vectors[weight], weight.label)
        if (change := self.changes.vectors.get(weight)) is None:
            return whole
        self.rank_limits.append(1)
        return replace(whole, change=as_matrix(change, weight.label)) if change.any() else _frozen(whole)

    def _matrix(self, norms: Norms, rank: int, name: str) -> Matrix:
        rows, columns = len(norms.row_norms), len(norms.column_norms)
        worth_factoring = rank * (rows + columns) < rows * columns
        return Matrix(
            rows=rows,
            columns=columns,
            norm=self.ceiling(norms.spectral),
            rank=rank if worth_factoring else None,
            B_11=self.ceiling(norms.entrywise),
            B_21=self.ceiling(norms.l21),
            name=name,
        )

    def _diagonal(self, entries: Tensor, name: str) -> Matrix:
        return Matrix(
            rows=len(entries),
            columns=len(entries),
            entries=len(entries),
            norm=self.ceiling(float(entries.abs().max())),
            B_11=self.ceiling(float(entries.abs().sum())),
            name=name,
        )

    def _column(self, entries: Tensor, name: str) -> Matrix:
        return Matrix(
            rows=len(entries),
            columns=1,
            norm=self.ceiling(float(entries.norm())),
            B_11=self.ceiling(float(entries.abs().sum())),
            name=name,
        )


def _frozen(whole: Matrix) -> Matrix:
    return replace(whole, change=Matrix(rows=whole.rows, columns=whole.columns, norm=0))
