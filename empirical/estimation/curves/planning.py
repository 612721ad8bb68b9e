"""Checks on a curve's arguments, made before any run starts."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from bounds.core import InputError, unknown
from empirical.certificates.blindness import check_is_blind
from empirical.estimation.curves.trial import Plan
from empirical.estimation.curves.twins import writes_its_inputs
from empirical.estimation.curves.writing import can_write_more
from empirical.estimation.sizes import checked_list
from empirical.inputs.classes import are_classes
from empirical.inputs.examples import Examples, is_scored
from empirical.inputs.independence import are_new, check_are_apart, check_is_fixed, unseen
from empirical.inputs.losses import SQUARED, BoundedLoss, checked_loss, name_of
from empirical.inputs.models import new_model
from empirical.inputs.numbers import NOT_NEGATIVE, PROBABILITY, WHOLE, whole_numbers
from empirical.inputs.ordered import check_causal, check_shifted, predicts_next
from empirical.inputs.purity import check_is_a_function
from empirical.inputs.reading import read_examples, read_inputs
from empirical.inputs.untrained import check_untrained

_TEST_SHARE, _FEWEST_NEW = 5, 30
_SPLIT_SEED = 2**31
_LOSSES = ("zero-one", "cross-entropy", "squared", "clipped-cross-entropy", "clipped-squared")


def checked_plan(
    make_model: Callable[[], nn.Module],
    data: Any,
    test: Any,
    *,
    loss: Any,
    b: float | None = None,
    pretrained: bool = False,
    **options: Any,
) -> Plan:
    """``options`` are fields of the plan."""
    for_regression = {name: options.get(name) for name in ("tolerance", "sigma")}
    NOT_NEGATIVE.check_if_given(**for_regression)
    PROBABILITY.check(delta=options.get("delta", Plan.delta))
    model, independent = new_model(make_model, seed=0), options["independent"]
    examples = read_examples(data, model)
    check_is_blind(examples, model, train=options["train"], train_picked=options.get("train_picked"))
    scored, regression = _loss(model, examples, loss, b)
    for name, value in for_regression.items():
        if value is not None and not regression:
            raise InputError(f"{name} is for regression, and these targets are classes")
    if not independent:
        check_is_fixed(data)
        check_are_apart(examples)
    plan = Plan(make_model, examples, examples, loss=scored, regression=regression, **options)
    plan.error_of(model, examples)  # refuses a wrong label, or a loss that is not finite
    if test is None:
        pool, test, whole_test = _split(examples, independent=independent)
    else:
        pool, whole_test = examples, read_examples(test, model)
        plan.error_of(model, whole_test)
        test = unseen(whole_test, pool, independent=independent)
    plan = replace(plan, pool=pool, test=test, whole_test=whole_test if len(test) < len(whole_test) else None)
    # The class bound alone holds wherever training starts.
    if set(plan.guarantees) - {"class"} and not pretrained:
        check_untrained(make_model, pool, classes=not regression)
    return plan


def _split(examples: Examples, *, independent: bool) -> tuple[Examples, Examples, Examples]:
    """The rows for training, the test rows whose inputs are new, and all test rows.

    Guarantees need a uniform draw of rows. Moving all copies of an input to one side would spoil it.
    """
    if len(examples) < _TEST_SHARE:
        raise InputError(f"the data hold {len(examples)} examples, too few to set some aside for testing")
    shuffled, size = examples.shuffled(_SPLIT_SEED), -(-len(examples) // _TEST_SHARE)
    pool, test = shuffled[size:], shuffled[:size]
    new = test if independent else test[are_new(test, pool)]
    if len(new) < min(_FEWEST_NEW, size / 2):
        raise InputError(
            f"only {len(new):,} of the {size:,} test rows have an input that training lacks: "
            "remove the copies, or pass independent=True if every row is an independent draw"
        )
    return pool, new, test


def _loss(model: nn.Module, examples: Examples, loss: Any, b: float | None) -> tuple[BoundedLoss, bool]:
    """The loss, and whether the task is regression."""
    check_is_a_function(model, examples)
    if callable(loss):
        return checked_loss(model, examples, loss, b), not are_classes(model, examples)
    name = name_of(loss)
    if loss is None:
        name = "zero-one" if are_classes(model, examples) else "squared"
    if name is None or name not in _LOSSES:
        raise InputError(unknown("loss", str(loss), _LOSSES))
    if name == "zero-one" and b is not None:
        raise InputError("b is for regression or cross-entropy, and the loss is the error rate")
    regression = name.endswith("squared")
    if examples.targets.ndim == 2 and not examples.targets.is_floating_point():
        check_shifted(examples)
    if regression and predicts_next(examples):  # checked_loss does this for classes
        check_causal(model, examples)
    if name == "squared" and b is None:
        return SQUARED, True
    return checked_loss(model, examples, "clipped-squared" if regression else name, b), regression


def with_unlabelled(plan: Plan, unlabelled: Any) -> Plan:
    """The plan with further inputs for twins. Their targets, if they have any, only mark padding."""
    more, pool = read_inputs(unlabelled, new_model(plan.make_model, seed=0)), plan.pool
    if not more.labelled and not is_scored(pool.targets).all():
        raise InputError("the targets hold padding, so unlabelled needs targets that mark its own by -100")
    if not more.labelled:
        more = replace(more, targets=pool.targets[torch.arange(len(more)) % len(pool)])

    def form(examples: Examples) -> Any:
        parts = [*examples.all_inputs, examples.targets]
        return sorted(examples.named_inputs), [(part.shape[1:], part.dtype) for part in parts]

    if form(more) != form(pool):
        raise InputError("unlabelled must hold inputs of the same shapes and types as those of data")
    try:  # for the refusal alone: copies of the inputs that twins train or are tested on are no new data
        for known in (pool, plan.test):
            unseen(more, known, independent=plan.independent)
    except InputError:
        raise InputError(
            "unlabelled repeats or overlaps the inputs of data or test: pass only new ones, or "
            "independent=True if every row is an independent draw"
        ) from None
    return replace(plan, unlabelled=more)


def checked_grid(n: Any, seeds: Any) -> tuple[list[int], list[int]]:
    """The sizes and the seeds, which may be given as a count."""
    if not isinstance(seeds, Iterable):
        whole_numbers(1, 1000).check(seeds=seeds)
        seeds = range(seeds)
    return checked_list("n", n, whole_numbers(4, 10**7)), checked_list("seeds", seeds, WHOLE)


def check_enough_inputs(largest: int, plan: Plan) -> None:
    inputs = len(plan.pool) + len(plan.unlabelled or ())
    if largest > inputs and not (writes_its_inputs(plan) and can_write_more(plan.pool)):
        raise InputError(
            f"n = {largest:,} needs more inputs than the {inputs:,} that there are for training, and this "
            f"model cannot write its own: pass {largest - inputs:,} more as unlabelled="
        )
