"""A block repeated L times, where L may be a symbol. docs/theory/variants.md has the proof."""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from bounds.core import Assumption, InputError
from bounds.covering._composition import ANY_RADIUS, Block, Chain, Define, Effect, differ
from bounds.covering._matrix import Quantity, largest, size, smallest

_MOST_UNROLLED = 1000


class Repeat(Block):
    """L layers of the same kind, each with weights of its own.

    With a symbolic L, the layer must map a ball of tokens into itself, as it does when it ends in a
    normalisation or a `Projection`. A number L up to 1000 is unrolled, which is tighter and needs no
    such ball.

    Args:
        block: One layer, as a block or a list of blocks.
        L: The number of layers.

    >>> from bounds import Linear, Projection
    >>> from bounds.symbols import L
    >>> (piece,) = Repeat([Linear(4, 4, norm=2), Projection(1)], L).on(radius=1).pieces
    >>> piece.copies, piece.gain
    (L, 2**(L - 1))
    """

    def __init__(self, block: Block | Sequence[Block], L: Quantity) -> None:
        self.layer, self.L = Chain(block), size("L", L)
        if self.layer.comes_first or self.layer.added_tokens:
            raise InputError("a layer that reads token ids or adds tokens cannot be repeated")
        self.width_in, self.width_out = self.layer.width_in, self.layer.width_out
        if differ(self.width_in, self.width_out):
            raise InputError(
                f"a repeated layer must keep its width, but maps {self.width_in} to {self.width_out}"
            )
        if self.L.free_symbols:
            self.conditions = [Assumption(self.L >= 1, "a number of layers")]

    def act(self, radius: Quantity, define: Define) -> Effect:
        if self.L.is_number and self.L <= _MOST_UNROLLED:
            return Chain([self.layer] * int(self.L)).act(radius, define)
        effect = self.layer.act(radius, define)
        if not (radius - effect.radius).is_nonnegative:
            effect = self.layer.act(define("r", largest(radius, self._largest_output(define))), define)
        later_layers = define("lambda", largest(sympy.S.One, effect.lipschitz) ** (self.L - 1))
        pieces = tuple(
            # A shared matrix is the same in every layer, so its uses add to its gain and not to its copies.
            replace(piece, copies=piece.copies * self.L) if piece.shared is None else piece.amplified(self.L)
            for piece in effect.pieces_before(later_layers, mixes=effect.mixes)
        )
        return replace(effect, lipschitz=effect.lipschitz**self.L, pieces=pieces)

    def _largest_output(self, define: Define) -> Quantity:
        """A bound on the layer's output that holds for every input."""

        def bounded_part(letter: str, quantity: Quantity) -> Quantity:
            expr = sympy.S.One * quantity
            candidates = expr.args if isinstance(expr, sympy.Min) else [expr]
            bounded = [candidate for candidate in candidates if not candidate.has(ANY_RADIUS)]
            return define(letter, smallest(*bounded)) if bounded else ANY_RADIUS

        output = self.layer.act(ANY_RADIUS, bounded_part).radius
        if output is ANY_RADIUS:
            raise InputError(
                f"the tokens' radius can grow with each of the {self.L} repeated layers: end the layer in a "
                f"LayerNorm, an RMSNorm or a Projection, or give L as a number up to {_MOST_UNROLLED}"
            )
        return output
