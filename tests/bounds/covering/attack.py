"""`empirical.check_block` as the covering tests use it."""

from dataclasses import replace

from bounds.covering import Block
from empirical import check_block


class Halved(Block):
    """A block that claims half of each of another's constants."""

    def __init__(self, block):
        self.block, self.width_in = block, block.width_in

    def act(self, radius, define):
        effect = self.block.act(radius, define)
        pieces = tuple(piece.amplified(0.5) for piece in effect.pieces)
        return replace(effect, radius=effect.radius / 2, lipschitz=effect.lipschitz / 2, pieces=pieces)


def shares(block, layer, **settings):
    """The share of each constant that the search reaches: the radius, λ, then each piece's gain."""
    width = {"d": 3} if block.width_in is None else {}
    check = check_block(block, layer, **{"N": 3, "steps": 40} | width | settings)
    return [constant.share for constant in check.constants]
