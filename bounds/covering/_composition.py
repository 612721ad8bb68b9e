"""The base class of blocks, what a block states, and chains of blocks.

The size of a sequence, and the distance between two, is the largest ℓ2 norm over its tokens.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy

from bounds.core import Assumption, InputError
from bounds.covering._matrix import Matrix, Quantity

Define = Callable[[str, Quantity], Quantity]
"""``define(letter, expr)`` names an expression, so that deep networks keep short formulas."""

ANY_RADIUS = sympy.Dummy("r", positive=True)
"""The radius of an unbounded input. A block has bounded outputs if its output radius does not hold it."""


@dataclass(frozen=True, kw_only=True)
class Piece:
    """One weight matrix at its place in a block.

    >>> Piece(matrix=Matrix(rows=1, columns=4, norm=2), radius=3, gain=1).copies
    1
    """

    matrix: Matrix
    radius: Quantity
    """Bounds the norm of the vectors that the matrix multiplies."""
    gain: Quantity
    """An error e in those products moves the block's output by at most ``gain * e``."""
    copies: Quantity = 1
    """How many separate matrices this stands for, such as one per head."""
    every_position: bool = True
    """Whether it meets all N positions even when a single output position is read."""
    shared: Hashable = None
    """Pieces with the same key are one matrix on the same inputs, whose product is used in several places."""

    def amplified(self, factor: Quantity) -> "Piece":
        """The same piece, seen through a later map with this Lipschitz constant."""
        return replace(self, gain=self.gain * factor)


@dataclass(frozen=True, kw_only=True)
class Effect:
    """What a block does to the sequences in a ball.

    >>> Effect(radius=2, lipschitz=1, mixes=False).pieces
    ()
    """

    radius: Quantity
    """Bounds the output."""
    lipschitz: Quantity
    """Bounds the Lipschitz constant on the input ball."""
    mixes: bool
    """Whether an output token depends on input tokens at other positions."""
    pieces: tuple[Piece, ...] = ()

    def __post_init__(self) -> None:
        # A shared matrix is covered once, and its error reaches the output along every use.
        merged: dict[Hashable, Piece] = {}
        for place, piece in enumerate(self.pieces):
            key = place if piece.shared is None else ("shared", piece.shared)
            merged[key] = replace(piece, gain=merged[key].gain + piece.gain) if key in merged else piece
        object.__setattr__(self, "pieces", tuple(merged.values()))

    def pieces_before(self, lipschitz: Quantity, *, mixes: bool) -> list[Piece]:
        """The pieces, seen through a later map that has this Lipschitz constant and may mix positions."""
        return [
            replace(piece, gain=piece.gain * lipschitz, every_position=piece.every_position or mixes)
            for piece in self.pieces
        ]


class Block(ABC):
    """A class of maps from sequences to sequences. Subclass it, and write `act`, to add a kind of layer.

    >>> from bounds import Residual
    >>> class Double(Block):
    ...     def act(self, radius, define):
    ...         return Effect(radius=2 * radius, lipschitz=2, mixes=False)
    >>> Residual(Double()).on(radius=1).lipschitz
    3
    """

    width_in: Quantity = None
    """The token dimension that it takes, or None for any."""
    width_out: Quantity = None
    """The token dimension that it gives, or None for the one that it took."""
    comes_first: bool = False
    """Whether it reads the raw input, so that no block may stand before it."""
    added_tokens: int = 0
    """How many tokens it adds to the sequence."""
    selects_position: bool = False
    """Whether its output is the token at one fixed position."""
    assumes_length: bool = False
    """Whether its constants take the sequence to have exactly N tokens."""
    conditions: Sequence[Assumption] = ()
    """What must hold of its symbols. Each symbol is also taken to be at least 0, unless it is `signed`."""
    signed: frozenset[sympy.Symbol] = frozenset()
    """Its symbols that may be negative."""

    @abstractmethod
    def act(self, radius: Quantity, define: Define) -> Effect:
        """The effect on sequences of this radius. A block that holds others hands ``define`` on to them."""

    def on(self, *, radius: Quantity) -> Effect:
        """The effect on sequences of this radius, with every formula written out."""
        return self.act(sympy.S.One * radius, lambda letter, expr: expr)

    def nested(self) -> Iterator["Block"]:
        """This block and all the blocks that it holds, at any depth."""
        yield self
        for value in vars(self).values():
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, Block):
                    yield from item.nested()

    def __repr__(self) -> str:
        widths = (
            "" if self.width_in is None else f" from {self.width_in} to {self.width_out or self.width_in}"
        )
        return f"<{type(self).__name__}{widths}>"


class Chain(Block):
    """Blocks applied one after another.

    >>> from bounds.covering import Linear
    >>> effect = Chain(Linear(4, 8, norm=2), Linear(8, 1, norm=3)).on(radius=1)
    >>> [(piece.radius, piece.gain) for piece in effect.pieces]
    [(1, 3), (2, 1)]
    """

    def __init__(self, *blocks: Block | Sequence[Block]) -> None:
        self.blocks = as_blocks(blocks)
        self.comes_first = any(block.comes_first for block in self.blocks)
        self.added_tokens = sum(block.added_tokens for block in self.blocks)
        added = 0
        for place, block in enumerate(self.blocks, start=1):
            if block.comes_first and place > 1:
                raise InputError(
                    f"block {place} ({type(block).__name__}) reads token ids, so it must come first"
                )
            if added and any(inner.assumes_length for inner in block.nested()):
                raise InputError(
                    f"block {place} ({type(block).__name__}) attends to more than N tokens, "
                    f"since earlier blocks add {added}: give the attention keys=N + {added}"
                )
            added += block.added_tokens
            if differ(self.width_out, block.width_in):
                raise InputError(
                    f"block {place} ({type(block).__name__}) takes tokens of dimension {block.width_in}, "
                    f"but gets dimension {self.width_out}"
                )
            if self.width_in is None and self.width_out is None:
                self.width_in = block.width_in
            self.width_out = first_known([block.width_out, block.width_in, self.width_out])

    def act(self, radius: Quantity, define: Define) -> Effect:
        effects = []
        for block in self.blocks:
            effects.append(block.act(radius, define))
            radius = define("r", effects[-1].radius)
        later_lipschitz, later_mixes = sympy.S.One, False
        backwards: list[Piece] = []
        for effect in reversed(effects):
            backwards += reversed(effect.pieces_before(later_lipschitz, mixes=later_mixes))
            later_lipschitz = define("lambda", later_lipschitz * effect.lipschitz)
            later_mixes = later_mixes or effect.mixes
        return Effect(
            radius=radius, lipschitz=later_lipschitz, mixes=later_mixes, pieces=tuple(backwards[::-1])
        )


def as_blocks(given: Iterable[Any]) -> tuple[Block, ...]:
    """The blocks, given one by one or as a single list."""
    blocks = tuple(given)
    if len(blocks) == 1 and isinstance(blocks[0], list | tuple):
        blocks = tuple(blocks[0])
    for block in blocks:
        if not isinstance(block, Block):
            raise InputError(f"expected a block such as bounds.Linear(...), not {block!r}")
    return blocks


def first_known(widths: Iterable[Quantity]) -> Quantity:
    return next((width for width in widths if width is not None), None)


def differ(first: Quantity, second: Quantity) -> bool:
    """Whether two widths are surely unequal."""
    if first is None or second is None:
        return False
    difference = sympy.S.One * first - second
    return bool(difference.is_number and difference != 0)
