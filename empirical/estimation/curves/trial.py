"""One point of a learning curve: train on n examples, test, and compute each guarantee."""

import math
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from scipy.special import rel_entr
from torch import nn

import bounds
from bounds import Bound, InputError
from empirical.audits.margins import margin_guarantee
from empirical.certificates import certify_held_out, pick_to_learn
from empirical.certificates.trainers import fit_sample
from empirical.certificates.weight_code.certificate import coded_certificate
from empirical.estimation.curves.class_gap import clipped_squared_gap
from empirical.estimation.fisher import predict_risk
from empirical.inputs.examples import Examples
from empirical.inputs.losses import BoundedLoss, bounded_loss, squared_error
from empirical.inputs.models import evaluation_copy, new_model, seeded
from empirical.inputs.suspicions import start_that_fits
from empirical.inputs.trainer import UsersTrainer, call_users
from empirical.sweeps.job import Metrics

_BATCH = 512
_HELD_OUT_SHARE = 4
_SEARCH = {"evaluations": 100, "search_examples": 256}
_MOST_FISHER_INPUTS = 10_000
_TRAINING = 0  # pick_to_learn seeds its rounds from 1


@dataclass(frozen=True)
class Plan:
    """All that a learning curve's runs share."""

    make_model: Callable[[], nn.Module]
    pool: Examples
    """Each seed shuffles these, and trains on the first n."""
    test: Examples
    guarantees: tuple[str, ...]
    delta: float
    regression: bool = False
    train: UsersTrainer | None = None
    train_picked: UsersTrainer | None = None
    b: float | None = None
    tolerance: float | None = None
    sigma: float | None = None

    @property
    def loss(self) -> BoundedLoss:
        if not self.regression:
            return bounded_loss("zero-one", None)
        if self.b is not None:
            return bounded_loss("clipped-squared", self.b)
        return BoundedLoss("squared", squared_error, math.inf, bounded_loss("clipped-squared", 1).baseline)

    @property
    def trivial(self) -> float:
        return self.loss.baseline(self.pool.targets, self.loss.b)

    def error_of(self, model: nn.Module, examples: Examples) -> float:
        return self.loss.mean(evaluation_copy(model), examples, _BATCH, allow_nan=False)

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

    def entry(self, bound: float, model: nn.Module, in_n: Bound, target: float, notes: list[str]) -> Metrics:
        """``in_n`` is free in n alone, and must fall to ``target`` for ``bound`` to say something."""
        needs = None
        if bound >= self.plan.trivial and target > 0:
            with suppress(InputError):  # no n would do, as its own training loss is no better than trivial
                needs = in_n.solve("n", target=target).log10
        return {
            "bound": bound,
            "error": self.plan.error_of(model, self.plan.test),
            "log10_n_needed": needs,
            "note": "; ".join(notes) or None,
        }


def run_trial(plan: Plan, *, n: int, seed: int) -> Metrics:
    """A guarantee that does not apply gives only its ``note``, which says why."""
    sample = plan.pool.shuffled(seed)[:n]
    run = _Run(plan, sample, seed, plan.trained_on(sample, seed))
    metrics: Metrics = {
        "test_error": plan.error_of(run.model, plan.test),
        "train_error": plan.error_of(run.model, sample),
        "trivial": plan.trivial,
    }
    # A certificate keeps its warnings as notes, which reach the caller through the table.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for name in plan.guarantees:
            is_unbounded = plan.regression and plan.b is None
            found = (
                {"note": "it needs b, a cap on the squared error"} if is_unbounded else _METHODS[name](run)
            )
            metrics |= {f"{name}_{key}": value for key, value in found.items()}
    if plan.regression:
        metrics |= _prediction(run)
    return metrics


def _held_out(run: _Run) -> Metrics:
    plan, size = run.plan, max(1, len(run.sample) // _HELD_OUT_SHARE)
    model = plan.trained_on(run.sample[size:], run.seed)
    found = certify_held_out(model, run.sample[:size], plan.loss.name, plan.delta, b=plan.b, progress=False)
    # With no bits, Occam's bound is the kl bound for held-out data.
    in_n = bounds.risk.occam.given(train_loss=found.held_out_loss, bits=0, delta=plan.delta, b=found.b)
    start = evaluation_copy(new_model(plan.make_model, run.seed))
    notes = start_that_fits(start, plan.error_of(run.model, run.sample), run.sample, plan.loss, _BATCH)
    entry = run.entry(found.bound, model, in_n, plan.trivial, _on_start(notes))
    if entry["log10_n_needed"] is not None:
        entry["log10_n_needed"] += math.log10(_HELD_OUT_SHARE)
    return entry


def _compression(run: _Run) -> Metrics:
    plan = run.plan
    if plan.regression and plan.tolerance is None:
        return {"note": "it needs tolerance, the largest error that counts as right"}
    options: dict[str, Any] = {"seed": run.seed, "train": plan.train_picked, "tolerance": plan.tolerance}
    found = pick_to_learn(plan.make_model, run.sample, plan.delta, progress=False, **options)
    # An example within the tolerance costs at most its square, and any other at most b.
    least = min((plan.tolerance or 0) ** 2, plan.loss.b)
    spread = plan.loss.b - least
    in_n = bounds.risk.compression.given(picked=len(found.picked), delta=plan.delta)
    target = (plan.trivial - least) / spread if spread else 0
    entry = run.entry(least + spread * found.bound, found.model, in_n, target, _on_start(found.notes))
    return entry | {"picked": len(found.picked)}


def _weight_code(run: _Run) -> Metrics:
    plan, loss = run.plan, run.plan.loss
    trivial = plan.trivial / loss.b
    # A constant can beat the trivial loss on one sample by luck, and would then seem to need few examples.
    halfway = min(trivial, (plan.error_of(run.model, run.sample) / loss.b + trivial) / 2)

    def samples_needed(train_loss: float, bits: float) -> float:
        p = train_loss / loss.b
        divergence = rel_entr(p, trivial) + rel_entr(1 - p, 1 - trivial) if p < halfway else 0
        return (bits * math.log(2) - math.log(plan.delta)) / divergence if divergence > 0 else math.inf

    def search(objective: Callable[[float, float], float] | None) -> Any:
        start = new_model(plan.make_model, run.seed)
        options: dict[str, Any] = {"delta": plan.delta, "objective": objective, **_SEARCH}
        return coded_certificate(run.model, start, run.sample, loss, **options)

    # Where every code is vacuous the least bound belongs to an erased model, which no n would help. So look
    # first for the code that needs the fewest examples. The bound holds for all codes at once.
    try:
        found = search(samples_needed)
        if found.bound < plan.trivial:
            found = min(found, search(None), key=float)
    except InputError as error:
        return {"note": str(error)}
    in_n = bounds.risk.occam.given(train_loss=found.train_loss, bits=found.bits, delta=plan.delta, b=loss.b)
    entry = run.entry(found.bound, found.model, in_n, plan.trivial, _on_start(found.notes))
    return entry | {"bits": found.bits}


def _on_start(notes: Iterable[str]) -> list[str]:
    return ["its initial weights already fit the data" for note in notes if "initial weights" in note]


def _class(run: _Run) -> Metrics:
    plan = run.plan
    fit = plan.error_of(run.model, run.sample) if plan.regression else 0
    try:
        if plan.regression:
            in_n = clipped_squared_gap(run.model, run.sample, b=plan.loss.b, delta=plan.delta)
        else:
            in_n = margin_guarantee(run.model, run.sample, plan.delta).bound
        bound = min(fit + float(in_n(n=len(run.sample))), plan.loss.b)
    except InputError as error:  # the advice on layouts is for `audit`, which takes one
        return {"note": str(error).partition(": describe the model")[0]}
    doubts = [f"an indication: {in_n.indication}"] if in_n.indication else []
    return run.entry(bound, run.model, in_n, plan.trivial - fit, doubts)


def _prediction(run: _Run) -> Metrics:
    """σ² plus the predicted excess risk. It never looks at the test set."""
    plan, n = run.plan, len(run.sample)
    unclipped = BoundedLoss("squared", squared_error, math.inf, plan.loss.baseline)
    residual = unclipped.mean(run.model, run.sample, _BATCH, allow_nan=False)
    try:
        inputs = plan.pool.shuffled(run.seed)[:_MOST_FISHER_INPUTS]
        sigma = plan.sigma or math.sqrt(residual)
        risk = predict_risk(run.model, inputs, sigma=sigma)
        excess, doubtful = float(risk(n=n)), bool(risk.doubtful(n=n))
    except InputError as error:
        return {"prediction_note": str(error)}
    # Training falls short of σ² by as much as testing exceeds it.
    noise = sigma**2 if plan.sigma else residual + excess
    return {"prediction": noise + excess, "prediction_doubtful": doubtful}


_METHODS: dict[str, Callable[[_Run], Metrics]] = {
    "class": _class,
    "weight_code": _weight_code,
    "compression": _compression,
    "held_out": _held_out,
}
