"""A gradient search for the largest output of a map, and for its largest slope in each argument.

Each argument is a stack of matrices in the unit ball of the spectral norm. A token is a matrix of one row.
Many starts run at once, along the first axis of every tensor.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Point = list[Tensor]
"""One tensor of shape (starts, matrices, rows, columns) for each argument."""

_MOVE = 1e-3
# Modules often round to float32 inside. This much of an input or output is put down to rounding.
_ROUNDING = 1e-6
_FIRST_STEP, _LAST_STEP, _MOMENTUM = 0.4, 0.004, 0.6
_BISECTIONS = 16


@dataclass
class Best:
    """For each start, the largest value so far and the two points that gave it."""

    values: Tensor
    point: Point
    moved: Point

    def update(self, values: Tensor, point: Point, moved: Point) -> None:
        better = values > self.values
        self.values = self.values.maximum(values)
        self.point, self.moved = _where(better, point, self.point), _where(better, moved, self.moved)


def search(
    run: Callable[[Point], Tensor], shapes: Sequence[tuple[int, ...]], aims: Tensor, steps: int, seed: int
) -> Best:
    """Maximise what each start aims at: the slope in the argument of that index, or at -1 the output's size.

    ``run`` returns outputs of shape (starts, tokens, width), and their size is the largest token norm. Each
    value is attained by its two points, so it is never above the true maximum.
    """
    generator = torch.Generator().manual_seed(seed)
    slopes = aims >= 0
    varied = [(aims == index).view(-1, 1, 1, 1) for index in range(len(shapes))]

    def draw() -> Point:
        return [_extreme(torch.randn(len(aims), *shape, generator=generator)) for shape in shapes]

    def record(point: Point, moved: Point, distance: float) -> Tensor:
        outputs = run(point)
        values = _largest(outputs - slopes.view(-1, 1, 1) * run(moved)) / torch.where(slopes, distance, 1.0)
        rounding = _ROUNDING * (_largest(outputs) + values) / torch.where(slopes, distance, 1.0)
        best.update((values - rounding).detach(), [x.detach() for x in point], [x.detach() for x in moved])
        return values

    centres, moves = draw(), draw()
    for stack in centres:  # Equal tokens are often the worst case, and a gradient seldom aligns them all.
        stack[::2] = stack[::2, :1].clone()
    best = Best(torch.zeros(len(aims)), centres, centres)
    variables = [*centres, *moves]
    directions = [torch.zeros_like(x) for x in variables]
    # Frank-Wolfe steps stay inside the balls, and need no learning rate for each argument.
    for step in torch.logspace(0, 1, steps, base=_LAST_STEP / _FIRST_STEP) * _FIRST_STEP:
        variables = [x.detach().requires_grad_() for x in variables]
        centres, moves = variables[: len(shapes)], variables[len(shapes) :]
        point = [x * (1 - _MOVE * mask) for x, mask in zip(centres, varied, strict=True)]
        moved = [x + _MOVE * mask * move for x, mask, move in zip(point, varied, moves, strict=True)]
        objective = record(point, moved, _MOVE).log().sum()
        gradients = torch.autograd.grad(objective, variables, materialize_grads=True)
        directions = [
            _MOMENTUM * d + g.nan_to_num(0, 0, 0) for d, g in zip(directions, gradients, strict=True)
        ]
        variables = [x.detach().lerp(_extreme(d), step) for x, d in zip(variables, directions, strict=True)]

    # A gradient cannot see a jump. To find one, halve a long move and keep the half that changes more.
    point = best.point
    moved = [torch.where(mask, far, x) for x, mask, far in zip(point, varied, draw(), strict=True)]
    with torch.no_grad():
        for halvings in range(_BISECTIONS):
            middle = [(x + y) / 2 for x, y in zip(point, moved, strict=True)]
            first = record(point, middle, 0.5**halvings) > record(middle, moved, 0.5**halvings)
            point, moved = _where(first, point, middle), _where(first, middle, moved)
    return best


def _largest(outputs: Tensor) -> Tensor:
    return outputs.square().sum(-1).amax(-1).clamp(min=1e-300).sqrt()


def _extreme(direction: Tensor) -> Tensor:
    """The point of the unit ball that lies farthest in this direction."""
    if 1 in direction.shape[-2:]:
        return torch.nn.functional.normalize(direction, dim=(-2, -1), eps=1e-300)  # type: ignore[arg-type]
    left, _, right = torch.linalg.svd(direction, full_matrices=False)
    return left @ right


def _where(chosen: Tensor, first: Point, second: Point) -> Point:
    return [torch.where(chosen.view(-1, 1, 1, 1), x, y) for x, y in zip(first, second, strict=True)]
