"""Search for inputs and weights on which a module breaks what its block claims."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import sympy
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from bounds.core.errors import InputError, unknown
from bounds.covering import Block, Effect
from empirical.blocks.result import BlockCheck, Constant
from empirical.blocks.search import Point, search
from empirical.blocks.weights import Weight, as_function
from empirical.inputs import numbers
from empirical.inputs.models import unfused_attention

# The size of each start's tokens, as a share of the radius. A normalisation is steepest near zero.
_TOKEN_SIZES = (1, 1, 1, 1, 1, 1, 0.5, 0.1, 1e-2, 1e-4)
_MOST_NUMBERS = 5_000_000


def check_block(
    block: Block,
    module: nn.Module | Callable[..., Tensor],
    *,
    radius: float | Sequence[float] = (0.5, 1, 3),
    N: int = 6,
    d: int | None = None,
    steps: int = 100,
    seed: int = 0,
    **values: float,
) -> BlockCheck:
    """Try to beat a block's output radius, Lipschitz constant and gains, by gradient search on a layer.

    The search moves the tokens within the radius, and each matrix within its spectral norm. A constant that
    it beats is wrong. One that survives is not thereby proved. The claims ``mixes`` and ``every_position``
    are not tested.

    Args:
        block: Any `bounds.covering.Block`, at a small width such as 2 to 8.
        module: The layer. A module takes a batch of shape (1, N, d). Its trainable parameters are the block's
            matrices, matched by name or else in order, and it is not changed. Or a function
            ``f(tokens, *matrices)`` of one (N, d) sequence and one (rows, columns) matrix for each piece. A
            piece with several copies has them on a first axis. Either runs in float64 under ``torch.vmap``.
        radius: One or more bounds on the norm of an input token.
        N: Tokens in a sequence, and the value of the symbol ``N``.
        d: Token dimension, if the block does not state it, and the value of the symbol ``d``.
        steps: Gradient steps from each start.
        seed: Fixes the starts.
        **values: A number for each other symbol in the block.

    Returns:
        A `BlockCheck`: how close each constant came to being beaten, and on which input.

    Example:
        >>> import bounds, empirical, torch
        >>> check = empirical.check_block(bounds.Activation(lipschitz=1), torch.nn.GELU(), d=2, steps=30)
        >>> [(constant.name, round(constant.share, 2)) for constant in check.beaten]
        [('lipschitz', 1.13)]
    """
    if not isinstance(block, Block):
        raise InputError(f"check_block needs a block such as bounds.Linear(...), not {type(block).__name__}")
    radii = np.ravel(radius).tolist()
    for each in radii or [None]:
        numbers.POSITIVE.check(radius=each)
    numbers.whole_numbers(1, 1024).check(N=N)
    numbers.whole_numbers(1, 100_000).check(steps=steps)
    numbers.whole_numbers(0, 2**63 - 1).check(seed=seed)
    numbers.COUNT.check_if_given(d=d)
    numbers.FINITE.check(**values)
    number = _Numbers({"N": N, **values} | ({} if d is None else {"d": d}))
    if block.width_in is None and d is None:
        raise InputError("this block takes tokens of any dimension, so check_block needs d=")
    width = int(number(d if block.width_in is None else block.width_in))
    effects = [block.on(radius=each) for each in radii]
    claims = [_claims(effect, number) for effect in effects]
    forward, weights = as_function(module, _weights(effects[0], number))
    number.refuse_unused(values, block)

    tokens = Weight("tokens", 1.0, (N, 1, width), (N, width))
    arguments = [tokens, *weights]
    # Aim -1 is the output radius, 0 the slope in the tokens, and the others the slope in each weight.
    starts = list(itertools.product(range(-1, len(arguments)), range(len(radii)), _TOKEN_SIZES))
    if len(starts) * (N * N + sum(math.prod(argument.stack) for argument in arguments)) > _MOST_NUMBERS:
        raise InputError("this block is too large to search: check one layer, at a small width such as 4")
    sizes = [[radii[r] * size, *(weight.norm for weight in weights)] for _, r, size in starts]

    def tensors(point: Point) -> list[Tensor]:
        scaled = (x * size.view(-1, 1, 1, 1) for x, size in zip(point, torch.tensor(sizes).T, strict=True))
        return [x.reshape(-1, *argument.shape) for x, argument in zip(scaled, arguments, strict=True)]

    with _float64_and_plain_attention():
        aims = torch.tensor([aim for aim, _, _ in starts])
        stacks = [argument.stack for argument in arguments]
        best = search(lambda point: _outputs(forward, tensors(point)), stacks, aims, steps, seed)
        points, moved = tensors(best.point), tensors(best.moved)

    def at_start(start: int) -> Constant:
        aim, r, _ = starts[start]
        size = 1 if aim < 0 else sizes[start][aim]
        return Constant(
            name=("radius", "lipschitz")[aim + 1] if aim < 1 else f"gain of {arguments[aim].name}",
            claimed=claims[r][aim + 1],
            found=float(best.values[start]) / size if size else 0.0,
            radius=radii[r],
            inputs=tuple(x[start] for x in points),
            moved=None if aim < 0 else tuple(x[start] for x in moved),
        )

    by_aim = np.arange(len(starts)).reshape(len(arguments) + 1, -1)
    closest = [max(map(at_start, row), key=lambda constant: constant.share) for row in by_aim]
    return BlockCheck(type(block).__name__, tuple(closest))


class _Numbers:
    """Puts the user's numbers in place of a block's symbols."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values, self.used = values, set[str]()

    def __call__(self, quantity: Any) -> float:
        expr = sympy.S.One * quantity
        self.used |= {symbol.name for symbol in expr.free_symbols}
        if missing := sorted(self.used - self.values.keys()):
            raise InputError(f"the block has the symbol {missing[0]}, so check_block needs {missing[0]}=")
        return float(expr.subs({symbol: self.values[symbol.name] for symbol in expr.free_symbols}))

    def refuse_unused(self, names: Any, block: Block) -> None:
        conditions = [item.condition for inner in block.nested() for item in inner.conditions]
        known = self.used | {s.name for item in conditions if item is not None for s in item.free_symbols}
        for name in sorted(set(names) - known):
            raise InputError(unknown("keyword", name, sorted(known | {"radius", "N", "d", "steps", "seed"})))


def _claims(effect: Effect, number: _Numbers) -> list[float]:
    """The radius, the Lipschitz constant, and each piece's slope when all its copies move at once."""
    slopes = [piece.copies * piece.radius * piece.gain for piece in effect.pieces]
    return [number(claim) for claim in (effect.radius, effect.lipschitz, *slopes)]


def _weights(effect: Effect, number: _Numbers) -> list[Weight]:
    weights = []
    for piece in effect.pieces:
        copies, rows, columns = (
            int(number(x)) for x in (piece.copies, piece.matrix.rows, piece.matrix.columns)
        )
        shape = (rows, columns) if piece.copies == 1 else (copies, rows, columns)
        weights.append(Weight(piece.matrix.name, number(piece.matrix.norm), (copies, rows, columns), shape))
    return weights


def _outputs(forward: Callable[..., Tensor], tensors: list[Tensor]) -> Tensor:
    """Each start's output, as (starts, tokens, width)."""
    try:
        outputs = torch.vmap(forward)(*tensors)
    except Exception as error:  # the user's code may fail in any way
        shapes = ", ".join(str(tuple(x.shape[1:])) for x in tensors)
        cause = str(error).partition("\n")[0]
        raise InputError(f"the layer fails under torch.vmap on float64 tensors {shapes}: {cause}") from error
    if not outputs.isfinite().all():
        raise InputError("the layer's output is not finite on some tokens within the radius")
    return outputs.reshape(len(outputs), -1, outputs.shape[-1] if outputs.ndim > 1 else 1)


@contextmanager
def _float64_and_plain_attention() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.enable_grad(), unfused_attention(), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.set_default_dtype(before)
