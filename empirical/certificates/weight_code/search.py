"""The search for the rounding of each tensor, its recipe, that gives the best certificate.

Nothing here affects validity: the bound holds for every codeword at once, so any way of finding one will do.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from empirical.certificates.weight_code.candidates import Priced, candidates
from empirical.certificates.weight_code.integers import MAX_RADIUS
from empirical.certificates.weight_code.recipes import MAX_STEP_INDEX, Recipe
from empirical.certificates.weight_code.tensors import coded_tensors, recompute_weights
from empirical.inputs.models import evaluation_copy

_THOROUGH = 10  # evaluations per tensor, below which fine choices could not be tried anyway
_MOST_PROBES = 14
_FEWEST_PROBES = 3
_MOST_MIXTURES = 12
_NEIGHBOURS = 3
_MOST_ENTRIES_NUDGED = 128
_ROUNDING_SHARE = 0.25  # of the progress bar


@dataclass(frozen=True)
class _Trial:
    recipes: tuple[Recipe, ...]
    loss: float
    score: float


@dataclass
class _Bench:
    """A working copy of the model, on which recipes are tried."""

    model: nn.Module
    trained: Sequence[torch.Tensor]
    mean_loss: Callable[[nn.Module], float]
    score: Callable[[float, float], float]
    on_evaluation: Callable[[int], None]
    evaluations: int = 0

    def __post_init__(self) -> None:
        self._slots = list(coded_tensors(self.model).values())
        self.uncoded_loss = self.loss({})

    @torch.no_grad()
    def loss(self, recipes: dict[int, Recipe]) -> float:
        """The loss with these recipes in their places, and the other tensors as trained."""
        for place, slot in enumerate(self._slots):
            slot.copy_(recipes[place].tensor() if place in recipes else self.trained[place])
        recompute_weights(self.model)
        self.evaluations += 1
        self.on_evaluation(self.evaluations)
        loss = self.mean_loss(self.model)
        return loss if math.isfinite(loss) else math.inf

    def trial(self, recipes: Sequence[Recipe]) -> _Trial:
        loss = self.loss(dict(enumerate(recipes)))
        return _Trial(tuple(recipes), loss, self.score(loss, _bits(recipes)) if loss < math.inf else math.inf)


def _bits(recipes: Sequence[Recipe]) -> float:
    return sum(recipe.bits for recipe in recipes)


def search(
    model: nn.Module,
    start: nn.Module | None,
    mean_loss: Callable[[nn.Module], float],
    score: Callable[[float, float], float],
    evaluations: int,
    progress: Callable[[float], None] = lambda fraction: None,
) -> dict[str, Recipe]:
    """A recipe per tensor that makes ``score(mean_loss(decoded model), bits)`` small.

    Each tensor is first rounded alone, which prices its bits. Mixtures of those roundings are then tried
    together, and the best is refined by small moves until about ``evaluations`` losses have been computed.
    """
    template = model if start is None else start
    likes, trained = coded_tensors(template), coded_tensors(model)
    hasty = evaluations < _THOROUGH * len(likes)
    fronts = []
    for name, like in likes.items():
        fronts.append(candidates(name, trained[name], like, has_start=start is not None, hasty=hasty))
        progress(_ROUNDING_SHARE * len(fronts) / len(likes))
    expected = max(evaluations, _FEWEST_PROBES * len(likes) + _MOST_MIXTURES)

    def on_evaluation(done: int) -> None:
        progress(_ROUNDING_SHARE + (1 - _ROUNDING_SHARE) * min(1, done / expected))

    originals = [trained[name] for name in likes]
    bench = _Bench(evaluation_copy(template), originals, mean_loss, score, on_evaluation)

    open_choices = max(1, sum(len(front) > 1 for front in fronts))
    probes = min(_MOST_PROBES, max(_FEWEST_PROBES, evaluations // (2 * open_choices)))
    prices = [_price(bench, place, front, probes) for place, front in enumerate(fronts)]
    trials = [bench.trial(mixture) for mixture in _mixtures(prices)]

    # Erasing the model can score best at first, and no small move leads back from there.
    halfway = (bench.uncoded_loss + trials[0].loss) / 2
    alive = [trial for trial in trials if trial.loss < halfway] or trials
    ladders = [[recipe for recipe, _ in front] for front in fronts]
    refined = _refine(bench, min(alive, key=lambda trial: trial.score), ladders, evaluations)
    best = min([refined, *trials], key=lambda trial: (trial.score, _bits(trial.recipes)))
    return dict(zip(likes, best.recipes, strict=True))


def _price(bench: _Bench, place: int, front: Priced, probes: int) -> Priced:
    """The loss that each of a few recipes adds when all other tensors are left as trained."""
    if len(front) == 1:
        return [(front[0][0], 0.0)]
    errors = np.array([error for _, error in front])
    # The shortest recipe within each of a ladder of errors; the errors are in falling order.
    levels = errors[0] * np.geomspace(1, max(errors[-1] / errors[0], 1e-4), probes)
    picks = {min(int(np.searchsorted(-errors, -level)), len(front) - 1) for level in levels}
    recipes = [front[pick][0] for pick in sorted(picks | {len(front) - 1})]
    return [(recipe, abs(bench.loss({place: recipe}) - bench.uncoded_loss)) for recipe in recipes]


def _mixtures(prices: Sequence[Priced]) -> list[tuple[Recipe, ...]]:
    """For a range of costs per bit, the best recipes if losses added up. The shortest mixture comes first."""
    costs = [loss for price in prices for _, loss in price if 0 < loss < math.inf]
    mixtures = {tuple(price[0][0] for price in prices): None}
    for per_bit in max(costs, default=1.0) * np.geomspace(1, 1e-12, 100):
        chosen = [min(price, key=lambda entry: entry[1] + per_bit * entry[0].bits) for price in prices]
        mixtures[tuple(recipe for recipe, _ in chosen)] = None
    mixtures[tuple(price[-1][0] for price in prices)] = None
    ordered = list(mixtures)
    picks = np.unique(np.linspace(0, len(ordered) - 1, _MOST_MIXTURES).round().astype(int))
    return [ordered[pick] for pick in picks]


def _refine(bench: _Bench, best: _Trial, ladders: Sequence[Sequence[Recipe]], evaluations: int) -> _Trial:
    """Take every move that improves the score. Single entries move only when no larger move helps."""

    def attempt(place: int, recipe: Recipe) -> None:
        nonlocal best
        recipes = [*best.recipes[:place], recipe, *best.recipes[place + 1 :]]
        hope = min(bench.uncoded_loss, best.loss)
        if bench.evaluations < evaluations and bench.score(hope, _bits(recipes)) < best.score:
            best = min(best, bench.trial(recipes), key=lambda trial: trial.score)

    movable = [place for place, ladder in enumerate(ladders) if len(ladder) > 1]
    while bench.evaluations < evaluations:
        before = best
        for place in movable:
            for recipe in _larger_moves(best.recipes[place], ladders[place]):
                attempt(place, recipe)
        if best is before:
            for place in movable:
                for nudge in _nudges(best.recipes[place]):
                    if bench.evaluations < evaluations:
                        attempt(place, _nudged(best.recipes[place], *nudge))
        if best is before:
            break
    return best


def _larger_moves(recipe: Recipe, ladder: Sequence[Recipe]) -> Iterator[Recipe]:
    """Other roundings of about the same length, and the same integers on the next grid steps."""
    here = int(np.searchsorted([other.bits for other in ladder], recipe.bits))
    nearby = ladder[max(0, here - _NEIGHBOURS) : here + _NEIGHBOURS + 1]
    yield from (other for other in nearby if other is not recipe)
    if recipe.factors and abs(recipe.step_index) < MAX_STEP_INDEX:
        yield from (replace(recipe, step_index=recipe.step_index + change) for change in (-1, 1))


def _nudges(recipe: Recipe) -> Iterator[tuple[int, int, int]]:
    """Factor, entry and change: each entry of a small factor by ±1, and the non-zeros of a sparse one."""
    for which, factor in enumerate(recipe.factors):
        entries = np.arange(factor.size) if factor.size <= 32 else np.flatnonzero(factor)
        if len(entries) <= _MOST_ENTRIES_NUDGED:
            yield from ((which, int(entry), change) for entry in entries for change in (-1, 1))


def _nudged(recipe: Recipe, which: int, entry: int, change: int) -> Recipe:
    factors = [factor.copy() for factor in recipe.factors]
    factors[which].flat[entry] = np.clip(factors[which].flat[entry] + change, -MAX_RADIUS, MAX_RADIUS)
    return replace(recipe, factors=tuple(factors))
