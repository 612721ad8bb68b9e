"""One point of a learning curve: train on n examples, test, and compute each guarantee."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import rel_entr
from torch import nn

import bounds
from bounds import Bound, InputError
from empirical.audits.class_bound import class_bound
from empirical.certificates import certify, certify_held_out, pick_to_learn
from empirical.certificates.trainers import fit_sample
from empirical.inputs.examples import Examples
from empirical.inputs.independence import Draws, are_new, draws
from empirical.inputs.losses import BoundedLoss, bounded_loss
from empirical.inputs.models import evaluation_copy, new_model, seeded
from empirical.inputs.purity import affordable_batch
from empirical.inputs.smoothing import Smoothed
from empirical.inputs.trainer import UsersTrainer, call_users
from empirical.sweeps.job import Metrics

_BATCH = 512
_HELD_OUT_SHARE = 4
_SEARCH: dict[str, Any] = {"evaluations": 100, "search_examples": 256}
_TRAINING = 0  # pick_to_learn seeds its rounds from 1


@dataclass(frozen=True)
class Plan:
    """All that a curve's runs share."""

    make_model: Callable[[], nn.Module]
    pool: Examples
    """Each seed shuffles these, and trains on the first n."""
    test: Examples
    """Rows whose inputs are not in the pool, unless the user vouches that all are independent."""
    guarantees: tuple[str, ...] = ()
    delta: float = 0.05
    loss: BoundedLoss = field(default_factory=lambda: bounded_loss("zero-one", None))
    regression: bool = False
    train: UsersTrainer | None = None
    train_picked: UsersTrainer | None = None
    tolerance: float | None = None
    sigma: float | None = None
    independent: bool = False
    whole_test: Examples | None = None
    """With the rows that ``test`` leaves out, if there are any."""
    unlabelled: Examples | None = None
    """Further inputs for twins. Only the padding of their targets means anything."""

    @property
    def loss_in_words(self) -> str:
        capped = f" (capped at {self.loss.b:g})"
        return {
            "zero-one": "error rate",
            "squared": "mean squared error",
            "cross-entropy": "cross-entropy (nats)",
            "clipped-squared": "mean squared error" + capped,
            "clipped-cross-entropy": "cross-entropy" + capped,
        }.get(self.loss.name, self.loss.name)

    def error_of(self, model: nn.Module, examples: Examples) -> float:
        subject = evaluation_copy(model)
        return self.loss.mean(subject, examples, affordable_batch(subject, examples, _BATCH), allow_nan=False)

    def test_error(self, model: nn.Module) -> float:
        """The larger error: all rows are a fair test if repeats are chance, and the new ones if copies."""
        return max(self.error_of(model, part) for part in (self.test, self.whole_test) if part is not None)

    def trained_on(self, examples: Examples, seed: int) -> nn.Module:
        model = new_model(self.make_model, seed)
        with seeded(seed, _TRAINING, len(examples)):
            if self.train is None:
                fit_sample(model, examples, regression=self.regression)
            else:
                call_users(self.train, model, examples)
        return evaluation_copy(model)


@dataclass(frozen=True)
class _Run:
    plan: Plan
    sample: Examples
    seed: int
    model: nn.Module

    @cached_property
    def trivial(self) -> float:
        return self.plan.loss.trivial(evaluation_copy(self.model), self.plan.pool, _BATCH)

    @cached_property
    def counted(self) -> Draws:
        return draws(self.sample, independent=self.plan.independent)

    def entry(self, bound: float, model: nn.Module, in_n: Bound, target: float, note: Any = None) -> Metrics:
        """``in_n`` is free in n alone, and must fall to ``target`` for ``bound`` to say something."""
        needs = None
        if bound >= self.trivial and target > 0:
            with suppress(InputError):  # no n would do, as its own training loss is no better than trivial
                needs = in_n.solve("n", target=target).log10
        error = self.plan.test_error(model)
        return {"bound": bound, "error": error, "log10_n_needed": needs, "note": note}


def run_trial(plan: Plan, *, n: int, seed: int) -> Metrics:
    """A guarantee that does not apply gives only its ``note``, which says why."""
    sample = plan.pool.some(n, seed)
    run = _Run(plan, sample, seed, plan.trained_on(sample, seed))
    metrics: Metrics = {
        "test_error": plan.test_error(run.model),
        "train_error": plan.error_of(run.model, sample),
        "trivial": run.trivial,
    }
    for name in plan.guarantees:
        is_bounded = plan.loss.b < math.inf
        found = _METHODS[name](run) if is_bounded else {"note": "it needs b, a cap on the squared error"}
        metrics |= {f"{name}_{key}": value for key, value in found.items()}
    return metrics


def _held_out(run: _Run) -> Metrics:
    plan, size = run.plan, max(1, len(run.sample) // _HELD_OUT_SHARE)
    held, rest = run.sample[:size], run.sample[size:]
    # All of the part is a fair sample if repeats are chance, and its new inputs are one if they are copies.
    is_new = are_new(held, rest)
    parts = [held] if plan.independent or is_new.all() else [held, held[is_new]]
    if not len(parts[-1]):
        return {"note": "every held-out input is in training too: if by chance, pass independent=True"}
    model, loss = plan.trained_on(rest, run.seed), plan.loss.users_function or plan.loss.name
    options: dict[str, Any] = {"b": plan.loss.b, "independent": plan.independent, "progress": False}
    found = max((certify_held_out(model, part, loss, plan.delta, **options) for part in parts), key=float)
    # With no bits, Occam's bound is the kl bound for held-out data.
    in_n = bounds.risk.occam.given(train_loss=found.held_out_loss, bits=0, delta=plan.delta, b=found.b)
    entry = run.entry(found.bound, model, in_n, run.trivial)
    if entry["log10_n_needed"] is not None:
        entry["log10_n_needed"] += math.log10(_HELD_OUT_SHARE)
    return entry


def _compression(run: _Run) -> Metrics:
    plan = run.plan
    if plan.loss.name not in ("zero-one", "clipped-squared"):
        return {"note": "it is drawn for error rates and squared errors"}
    if plan.regression and plan.tolerance is None:
        return {"note": "it needs tolerance, the largest error that counts as right"}
    found = pick_to_learn(
        plan.make_model,
        run.sample,
        plan.delta,
        seed=run.seed,
        train=plan.train_picked,
        tolerance=plan.tolerance,
        independent=plan.independent,
        pretrained=True,  # the plan is checked already, on all the data
        progress=False,
    )
    # An example within the tolerance costs at most its square, and any other at most b.
    least = min((plan.tolerance or 0) ** 2, plan.loss.b)
    spread = plan.loss.b - least
    in_n = bounds.risk.compression.given(picked=len(found.picked), delta=plan.delta)
    target = (run.trivial - least) / spread if spread else 0
    return run.entry(least + spread * found.bound, found.model, in_n, target) | {"picked": len(found.picked)}


def _weight_code(run: _Run) -> Metrics:
    plan, loss = run.plan, run.plan.loss
    trivial = run.trivial / loss.b
    # A constant can beat the trivial loss on one sample by luck, and would then seem to need few examples.
    halfway = min(trivial, (plan.error_of(run.model, run.sample) / loss.b + trivial) / 2)

    def samples_needed(train_loss: float, bits: float) -> float:
        p = train_loss / loss.b
        divergence = rel_entr(p, trivial) + rel_entr(1 - p, 1 - trivial) if p < halfway else 0
        return (bits * math.log(2) - math.log(plan.delta)) / divergence if divergence > 0 else math.inf

    def search(objective: Callable[[float, float], float] | None) -> Any:
        return certify(
            run.model,
            run.sample,
            loss.users_function or loss.name,
            b=loss.b,
            delta=plan.delta,
            start=new_model(plan.make_model, run.seed),
            objective=objective,
            independent=plan.independent,
            pretrained=True,  # the plan is checked already, on all the data
            progress=False,
            **_SEARCH,
        )

    # Where every code is vacuous the least bound belongs to an erased model, which no n would help. So look
    # first for the code that needs the fewest examples. The bound holds for all codes at once.
    try:
        found = search(samples_needed)
        if found.bound < run.trivial:
            found = min(found, search(None), key=float)
    except InputError as error:
        return {"note": str(error)}
    in_n = bounds.risk.occam.given(train_loss=found.train_loss, bits=found.bits, delta=plan.delta, b=loss.b)
    decoded = found.model.model if isinstance(found.model, Smoothed) else found.model  # the loss smooths it
    return run.entry(found.bound, decoded, in_n, run.trivial) | {"bits": found.bits}


def _class(run: _Run) -> Metrics:
    plan, loss = run.plan, run.plan.loss
    if loss.name not in ("zero-one", "clipped-squared"):
        return {"note": "it is drawn for error rates and squared errors, and otherwise over the twins"}

    def on(sample: Examples) -> tuple[float, float, Bound]:
        fit = plan.error_of(run.model, sample) if plan.regression else 0
        in_n = class_bound(run.model, sample, loss=loss.name, delta=plan.delta, b=loss.b)
        return min(fit + float(in_n(n=len(sample))), loss.b), fit, in_n

    # The larger bound holds whether repeats are chance or copies.
    firsts = torch.from_numpy(np.unique(run.counted.groups, return_index=True)[1])
    samples = [run.sample] if len(firsts) == len(run.sample) else [run.sample, run.sample[firsts]]
    try:
        bound, fit, in_n = max(map(on, samples), key=lambda found: found[0])
    except InputError as error:
        return {"note": str(error)}
    note = f"an indication: {in_n.indication}" if in_n.indication else None
    return run.entry(bound, run.model, in_n, run.trivial - fit, note)


_METHODS: dict[str, Callable[[_Run], Metrics]] = {
    "class": _class,
    "weight_code": _weight_code,
    "compression": _compression,
    "held_out": _held_out,
}
