"""`learning_curve` and `predict_curve`."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import nn

from bounds.core import InputError, unknown
from empirical.estimation.curves import planning
from empirical.estimation.curves.predicted import with_predictions
from empirical.estimation.curves.result import LearningCurve, PredictedCurve
from empirical.estimation.curves.trial import Plan, run_trial
from empirical.estimation.curves.twins import run_twins, why_no_twins
from empirical.estimation.curves.verdicts import GUARANTEES
from empirical.estimation.stored import check_all_ran, tables_of
from empirical.figures import style
from empirical.sweeps.fingerprint import fingerprint
from empirical.sweeps.identity import model_identity, version_for
from empirical.sweeps.job import Run
from empirical.sweeps.pools import Workers
from empirical.sweeps.study import Study, keyed
from empirical.sweeps.worker import Train, call_for_each

_VERSION = 2
_FROM_TWINS = ["n", "seed", "teacher_n", "predicted", "doubtful", "excess_risk", "excess_log10_bound"]


def learning_curve(
    make_model: Callable[[], nn.Module],
    data: Any,
    *,
    n: Iterable[int],
    out: str | os.PathLike[str],
    seeds: int | Iterable[int] = 2,
    test: Any = None,
    loss: str | Callable[..., Any] | None = None,
    delta: float = 0.05,
    guarantees: Iterable[str] = tuple(GUARANTEES),
    twins: bool = True,
    train: Callable[..., Any] | None = None,
    train_picked: Callable[..., Any] | None = None,
    b: float | None = None,
    tolerance: float | None = None,
    sigma: float | None = None,
    independent: bool = False,
    pretrained: bool = False,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> LearningCurve:
    """Train a model at several sample sizes, and draw its test loss on a prediction and under guarantees.

    Every guarantee gets the same n examples, and is drawn with the test loss of the model that it is about.
    The prediction is that of :func:`predict_curve`, from the middle size. Runs are stored, so calling again
    does only what is missing.

    Args:
        make_model: A class or a function that takes no arguments and builds a new module.
        data: ``(inputs, targets)`` or a Dataset of such pairs. Each seed draws its n examples from these.
        n: The sample sizes.
        out: The results folder. It gets the table, and ``learning-curve.png`` and ``.pdf``.
        seeds: A count, or the seeds themselves.
        test: Test examples. By default a random fifth of ``data`` is set aside.
        loss: ``"zero-one"``, ``"cross-entropy"``, ``"squared"``, or any other that :func:`certify` takes. By
            default it is the error rate for classes, and the squared error for numbers.
        delta: The failure probability of each single bound.
        guarantees: Some of ``"class"``, ``"weight_code"``, ``"compression"`` and ``"held_out"``.
        twins: Whether to train twins for the prediction, which takes one more training for each n.
        train: Your own ``train(model, inputs, targets)``, which trains a new model in place. The default is
            AdamW for 300 + n steps, or twice as many for regression. If a classifier's inputs are one tensor
            of floats, it adds mixup and noise.
        train_picked: Your own round of training for :func:`pick_to_learn`.
        b: A cap on each loss, chosen in advance. For regression every guarantee needs one.
        tolerance: For regression, the largest error that sample compression counts as right.
        sigma: For regression, the noise level of the twins' labels. By default it is estimated.
        independent: Vouch that every row is a draw of its own. By default rows with the same inputs count
            once, and overlapping windows or a test set that shares many rows with ``data`` are refused.
        pretrained: Vouch that a model which fits before training has never seen these examples.
        jobs: Worker processes, by default one per core.
        executor: Any ``concurrent.futures`` executor, in place of local workers.
        progress: Whether to show progress on stderr.

    Returns:
        A :class:`~empirical.LearningCurve`, with ``table``, ``exponent`` and ``figure``.

    Raises:
        bounds.InputError: An n is above the data's size, a label is not one of the classes, the model is
            random in evaluation mode, or a run fails, as it does on a loss that is not finite.

    >>> import tempfile, torch, empirical
    >>> x = torch.randn(300, 2)
    >>> with tempfile.TemporaryDirectory() as out:
    ...     curve = empirical.learning_curve(
    ...         lambda: torch.nn.Linear(2, 2), (x, x[:, 0] > 0), n=[40], out=out,
    ...         seeds=1, guarantees=["class"], twins=False, jobs=1,
    ...     )
    >>> curve
    error rate at n = 40 (one seed, δ = 0.05)
      test error          ...
      class bound         ...
    """
    workers, folder = Workers(jobs, executor, None), Path(out).expanduser()
    sizes, seeds = planning.checked_grid(n, seeds)
    plan = planning.checked_plan(
        make_model,
        data,
        test,
        loss=loss,
        b=b,
        pretrained=pretrained,
        guarantees=_checked_guarantees(guarantees),
        delta=delta,
        train=train,
        train_picked=train_picked,
        tolerance=tolerance,
        sigma=sigma,
        independent=independent,
    )
    if sizes[-1] > len(plan.pool):
        left = f" once {len(plan.test):,} are set aside for testing: lower n, or pass test" * (test is None)
        raise InputError(f"n = {sizes[-1]:,} is above the data's {len(plan.pool):,} examples{left}")
    runs = [{"n": size, "seed": seed} for size in sizes for seed in seeds]
    studies = [_study("learning curve", plan, runs, partial(call_for_each, partial(run_trial, plan)), folder)]
    obstacle = why_no_twins(plan) if twins else None
    if twins and not obstacle:
        studies.append(_twins_study(plan, sizes[(len(sizes) - 1) // 2], sizes, seeds, folder / "twins"))
    table, *of_twins = tables_of(studies, workers, progress=progress)
    check_all_ran(table, "n")
    for found in of_twins:
        try:
            check_all_ran(found, "n")
        except InputError as error:  # the measured curve stands without them
            obstacle = f"among the twins, {error}"
        else:
            table = table.merge(with_predictions(found)[_FROM_TWINS], on=["n", "seed"])
            table = table.rename(columns={"predicted": "prediction", "doubtful": "prediction_doubtful"})
    table = table.assign(prediction_note=obstacle) if obstacle else table
    curve = LearningCurve(
        table=table.sort_values(["n", "seed"], ignore_index=True), loss=plan.loss_in_words, delta=float(delta)
    )
    style.save(curve.figure, folder / "learning-curve")
    return curve


def predict_curve(
    make_model: Callable[[], nn.Module],
    data: Any,
    *,
    n: Iterable[int],
    test: Any = None,
    loss: str | None = None,
    train: Callable[..., Any] | None = None,
    unlabelled: Any = None,
    seeds: int | Iterable[int] = 1,
    independent: bool = False,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> PredictedCurve:
    """Predict the test loss that more or fewer examples would give, from one model trained on your data.

    That model is the teacher. A twin is a new model, trained in the same way on n labels that are drawn from
    the teacher, so its excess risk E(n) can be measured. With n₀ real examples, the prediction is
    loss(n₀) − E(n₀) + E(n). It cannot see a gain from patterns that the teacher has not begun to learn.

    Args:
        make_model: A class or a function that takes no arguments and builds a new module.
        data: ``(inputs, targets)``, a Dataset or a DataLoader. The targets are numbers, classes or next
            tokens. The teacher is trained on all of it.
        n: The sample sizes to predict for.
        test: Test examples. By default a random fifth of ``data`` is set aside.
        loss: ``"zero-one"``, ``"cross-entropy"`` or ``"squared"``. By default it is the error rate for
            classes, and the squared error for numbers.
        train: Your own ``train(model, inputs, targets)``, as for :func:`learning_curve`.
        unlabelled: Further inputs, for an n above the size of ``data``. A causal model of next tokens needs
            none, since it writes its own text.
        seeds: A count, or the seeds themselves. Each has its own teacher and twins.
        independent: Vouch that every row is a draw of its own, as for :func:`learning_curve`.
        out: A results folder, so that calling again does only what is missing.
        jobs: Worker processes, by default one per core.
        executor: Any ``concurrent.futures`` executor, in place of local workers.
        progress: Whether to show progress on stderr.

    Returns:
        A :class:`~empirical.PredictedCurve`, whose ``table`` has ``n``, ``excess_risk`` and ``predicted``.

    Raises:
        bounds.InputError: An n needs more inputs than there are, the model sees later tokens, the targets
            are not shifted, or a run fails.

    >>> import torch, empirical
    >>> x = torch.randn(2000, 20)
    >>> def least_squares(model, inputs, targets):
    ...     model.weight.data = torch.linalg.lstsq(inputs, targets).solution.T
    >>> data = x[:400], x[:400, :1] + torch.randn(400, 1)
    >>> empirical.predict_curve(
    ...     lambda: torch.nn.Linear(20, 1, bias=False), data, n=[1600], unlabelled=x[400:],
    ...     train=least_squares, jobs=1,
    ... )
    predicted mean squared error, from ... measured at n = 320
      n = 1,600       ... (twins' excess risk 0.0...)...
    """
    workers = Workers(jobs, executor, None)
    sizes, seeds = planning.checked_grid(n, seeds)
    if callable(loss):
        raise InputError("twins need a named loss, to know which labels to draw")
    plan = planning.checked_plan(make_model, data, test, loss=loss, train=train, independent=independent)
    if obstacle := why_no_twins(plan):
        raise InputError(obstacle)
    if unlabelled is not None:
        plan = planning.with_unlabelled(plan, unlabelled)
    planning.check_enough_inputs(sizes[-1], plan)
    with TemporaryDirectory() as scratch:
        study = _twins_study(plan, len(plan.pool), sizes, seeds, Path(out or scratch).expanduser())
        [runs] = tables_of([study], workers, progress=progress)
    check_all_ran(runs, "n")
    runs = with_predictions(runs.drop(columns="excess_log10_bound"))
    return PredictedCurve(runs=runs, sizes=tuple(sizes), loss=plan.loss_in_words)


def _twins_study(plan: Plan, teacher_n: int, sizes: list[int], seeds: list[int], folder: Path) -> Study:
    """A seed's twins share a batch and so a teacher. A batch that is split trains the same teacher twice."""
    sizes = sorted({*sizes, teacher_n})
    runs = [{"n": n, "teacher_n": teacher_n, "seed": seed} for n in sizes for seed in seeds]
    study = _study("twins", plan, runs, partial(run_twins, plan), folder)
    return replace(study, stack_by=lambda run: run["seed"], max_stack=len(sizes))


def _study(name: str, plan: Plan, runs: list[Run], train: Train, folder: Path) -> Study:
    """Any change to the data, the options, the trainer or the model that is built gives new keys."""
    version = f"{_VERSION}+{fingerprint([plan, model_identity(plan.make_model, plan.pool)])}"
    study = Study(name, version, folder, keyed(name, version, runs), train, cost=lambda run: 300 + run["n"])
    version = version_for(study, train)
    return replace(study, version=version, runs=keyed(name, version, runs))


def _checked_guarantees(names: Iterable[str]) -> tuple[str, ...]:
    asked = [str(name).replace("-", "_") for name in ([names] if isinstance(names, str) else names)]
    for name in set(asked) - set(GUARANTEES):
        raise InputError(unknown("guarantee", name, GUARANTEES))
    return tuple(name for name in GUARANTEES if name in asked)
