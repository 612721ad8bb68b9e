"""Blocks that read the same input, and whose outputs are added, multiplied or joined."""

from collections.abc import Sequence

import sympy

from bounds.core import InputError
from bounds.covering._composition import Block, Chain, Define, Effect, as_blocks, differ, first_known
from bounds.covering._matrix import Quantity, size


class _Branches(Block):
    """A branch that gives one token, as after pooling, is repeated at each position of the others."""

    def __init__(self, *branches: Block | Sequence[Block]) -> None:
        self.branches = as_blocks(branches)
        self.comes_first = any(branch.comes_first for branch in self.branches)
        self.added_tokens = max((branch.added_tokens for branch in self.branches), default=0)
        self.width_in = _shared_width("take", [self.width_in, *(b.width_in for b in self.branches)])
        self.width_out = self._width([first_known([b.width_out, self.width_in]) for b in self.branches])

    def _width(self, widths: list[Quantity]) -> Quantity:
        return _shared_width("give", widths)

    def act(self, radius: Quantity, define: Define) -> Effect:
        effects = [branch.act(radius, define) for branch in self.branches]
        return Effect(
            radius=self._together([effect.radius for effect in effects]),
            lipschitz=self._together([effect.lipschitz for effect in effects]),
            mixes=self._mixes(effects),
            pieces=tuple(piece for effect in effects for piece in effect.pieces),
        )

    def _together(self, norms: list[Quantity]) -> Quantity:
        """The norm of the output, from those of the branches."""
        return sympy.Add(*norms)

    def _mixes(self, effects: Sequence[Effect]) -> bool:
        # Branches that select different positions bring them together.
        return any(effect.mixes for effect in effects) or any(b.selects_position for b in self.nested())


class Sum(_Branches):
    """Blocks that read the same input, and whose outputs are added.

    >>> from bounds.covering import Linear
    >>> Sum(Linear(4, 4, norm=2), Linear(4, 4, norm=3)).on(radius=1).radius
    5
    """


class Residual(Sum):
    """``x + g(x)``, where g applies the given blocks in turn.

    >>> from bounds.covering import Activation, Linear
    >>> Residual(Linear(4, 8, norm=2), Activation("relu"), Linear(8, 4, norm=3)).on(radius=1).lipschitz
    7
    """

    def __init__(self, *blocks: Block | Sequence[Block]) -> None:
        super().__init__(Chain(), Chain(*blocks))


class Product(_Branches):
    """Two blocks that read the same input, and whose outputs are multiplied entry by entry.

    A gated MLP is the product of an activated `Linear` and a plain one, followed by a third.

    >>> from bounds.covering import Activation, Chain, Linear
    >>> gate = Chain(Linear(4, 8, norm=2), Activation("relu"))
    >>> effect = Product(gate, Linear(4, 8, norm=3)).on(radius=1)
    >>> effect.radius, effect.lipschitz
    (6, 12)
    """

    def __init__(self, left: Block, right: Block) -> None:
        super().__init__(left, right)

    def act(self, radius: Quantity, define: Define) -> Effect:
        left, right = (branch.act(radius, define) for branch in self.branches)
        return Effect(
            radius=left.radius * right.radius,
            lipschitz=left.lipschitz * right.radius + left.radius * right.lipschitz,
            mixes=self._mixes([left, right]),
            pieces=(
                *(piece.amplified(right.radius) for piece in left.pieces),
                *(piece.amplified(left.radius) for piece in right.pieces),
            ),
        )


class Concatenate(_Branches):
    """Blocks that read the same input, and whose output tokens are joined into one wider token.

    Pass ``d``, the input's token dimension, if no branch states it.

    >>> from bounds.covering import Linear
    >>> joined = Concatenate(Linear(4, 2, norm=3), Linear(4, 6, norm=4))
    >>> joined.width_out, joined.on(radius=1).radius
    (8, 5)
    """

    def __init__(self, *branches: Block | Sequence[Block], d: Quantity = None) -> None:
        self.width_in = None if d is None else size("d", d)
        super().__init__(*branches)

    def _width(self, widths: list[Quantity]) -> Quantity:
        if None in widths:
            raise InputError("Concatenate needs d=, the input's token dimension, since no branch states it")
        return sympy.Add(*widths)

    def _together(self, norms: list[Quantity]) -> Quantity:
        return sympy.sqrt(sum(norm**2 for norm in norms))


def _shared_width(verb: str, widths: list[Quantity]) -> Quantity:
    shared = first_known(widths)
    for width in widths:
        if differ(shared, width):
            raise InputError(f"parallel branches {verb} tokens of dimensions {shared} and {width}")
    return shared
