"""Checks on a learning curve's arguments, made before any run starts."""

from collections.abc import Callable, Iterable
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from torch import nn

from bounds.core import InputError
from empirical.certificates.blindness import check_is_blind
from empirical.estimation.curves.trial import Plan
from empirical.inputs.models import new_model
from empirical.inputs.numbers import NOT_NEGATIVE, PROBABILITY
from empirical.inputs.purity import check_is_a_function
from empirical.inputs.reading import read_examples
from empirical.inputs.suspicions import misread_classes, random_dataset, repeated_examples

MOST_SIZES = 1000
_SMALLEST_SIZE = 4
_TEST_SHARE = 5
_SPLIT_SEED = 2**31


def checked_plan(
    make_model: Callable[[], nn.Module], data: Any, test: Any, **options: Any
) -> tuple[Plan, tuple[str, ...]]:
    """The plan, and what to warn of."""
    PROBABILITY.check(delta=options["delta"])
    for_regression = {
        name: options[name] for name in ("b", "tolerance", "sigma") if options[name] is not None
    }
    NOT_NEGATIVE.check(**for_regression)
    trainers = {name: options[name] for name in ("train", "train_picked") if options[name] is not None}
    model = new_model(make_model, seed=0)
    examples = read_examples(data, model)
    check_is_blind(examples, model, **trainers)
    notes = random_dataset(data) + repeated_examples(examples)
    if test is None:
        shuffled, size = examples.shuffled(_SPLIT_SEED), -(-len(examples) // _TEST_SHARE)
        pool, test = shuffled[size:], shuffled[:size]
    else:
        pool, test = examples, read_examples(test, model)
        if shared := int(np.isin(test.digests(), pool.digests()).sum()):
            notes.append(f"{shared:,} of the {len(test):,} test examples are also in data")
    regression = examples.targets.is_floating_point()
    if for_regression and not regression:
        raise InputError(f"{next(iter(for_regression))} is for regression, and these targets are not floats")
    plan = Plan(make_model, pool, test, regression=regression, **options)
    check_is_a_function(model, examples)
    for part in (examples, test):
        try:
            plan.error_of(model, part)
        except InputError as error:
            hint = (
                "; targets that are floats mean regression"
                if regression and "do not fit" in str(error)
                else ""
            )
            raise InputError(f"{error}{hint}") from None
    return plan, (*notes, *misread_classes(model, examples, plan.loss))


def checked_sizes(n: Any, plan: Plan, *, has_own_test: bool) -> list[int]:
    """The distinct sizes, rising."""
    sizes = list(islice(n, MOST_SIZES + 1)) if isinstance(n, Iterable) and not isinstance(n, str) else [n]
    if not 1 <= len(sizes) <= MOST_SIZES:
        raise InputError(f"n must list from 1 to {MOST_SIZES:,} sizes")
    for size in sizes:
        if not isinstance(size, Real) or not float(size).is_integer() or size < _SMALLEST_SIZE:
            raise InputError(f"each n must be a whole number, at least {_SMALLEST_SIZE}, not {size!r}")
    if max(sizes) > len(plan.pool):
        left = (
            ""
            if has_own_test
            else f" once {len(plan.test):,} are set aside for testing: lower n, or pass test"
        )
        raise InputError(f"n = {max(sizes):,.0f} is above the data's {len(plan.pool):,} examples{left}")
    return sorted({int(size) for size in sizes})
