"""``learning_curve``: its arguments, and the sweep that it runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bounds.core import InputError, unknown
from empirical.estimation.curves.result import LearningCurve
from empirical.estimation.curves.verdicts import GUARANTEES
from empirical.figures import style
from empirical.sweeps.user_function import sweep

if TYPE_CHECKING:
    from torch import nn

_VERSION = 1


def learning_curve(
    make_model: Callable[[], nn.Module],
    data: Any,
    *,
    n: Iterable[int],
    out: str | os.PathLike[str],
    seeds: int | Iterable[int] = 2,
    test: Any = None,
    delta: float = 0.05,
    guarantees: Iterable[str] = tuple(GUARANTEES),
    train: Callable[..., Any] | None = None,
    train_picked: Callable[..., Any] | None = None,
    b: float | None = None,
    tolerance: float | None = None,
    sigma: float | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> LearningCurve:
    """Train a model at several sample sizes, and draw its test error under each guarantee that applies.

    Every guarantee gets the same n examples, and is drawn with the test error of the model that it is about.
    Each run is stored as it ends, so calling again does only what is missing. Targets that are integers are
    classes, and the loss is the error rate. Floats mean regression, with the squared error.

    Args:
        make_model: A class or a function that takes no arguments and builds a new module.
        data: ``(inputs, targets)`` or a Dataset of such pairs. Each seed draws its n examples from these.
        n: The sample sizes.
        out: The results folder. It gets the table, and ``learning-curve.png`` and ``.pdf``.
        seeds: A count, or the seeds themselves.
        test: Test examples. By default a random fifth of ``data`` is set aside.
        delta: The failure probability of each single bound.
        guarantees: Some of ``"class"``, ``"weight_code"``, ``"compression"`` and ``"held_out"``.
        train: Your own ``train(model, inputs, targets)``, which trains a new model in place. The default is
            AdamW for 300 + n steps, or twice as many for regression.
        train_picked: Your own round of training for :func:`pick_to_learn`.
        b: For regression, a cap on each squared error, chosen in advance. Every guarantee needs one.
        tolerance: For regression, the largest error that sample compression counts as right.
        sigma: For regression, the noise level for :func:`predict_risk`. By default it is estimated from the
            training residuals.
        jobs: Worker processes, by default one per core.
        executor: Any ``concurrent.futures`` executor, in place of local workers.
        progress: Whether to show progress on stderr.

    Returns:
        A :class:`~empirical.estimation.curves.LearningCurve`, with ``table``, ``exponent`` and ``figure``.

    Raises:
        bounds.InputError: An n is above the data's size, a label is not one of the classes, the model is
            random in evaluation mode, or a run fails, as it does on a loss that is not finite.

    >>> import tempfile, torch, empirical
    >>> x = torch.randn(300, 2)
    >>> with tempfile.TemporaryDirectory() as out:
    ...     curve = empirical.learning_curve(
    ...         lambda: torch.nn.Linear(2, 2), (x, x[:, 0] > 0), n=[40], out=out,
    ...         seeds=1, guarantees=["class"], jobs=1,
    ...     )
    >>> curve
    error rate at n = 40 (one seed, δ = 0.05)
      test error          ...
      class bound         ...
    """
    # These load torch, which redrawing a stored curve does not need.
    from empirical.estimation.curves.planning import checked_plan, checked_sizes
    from empirical.estimation.curves.trial import run_trial
    from empirical.inputs.suspicions import warn_of

    asked = [
        str(name).replace("-", "_") for name in ([guarantees] if isinstance(guarantees, str) else guarantees)
    ]
    for name in set(asked) - set(GUARANTEES):
        raise InputError(unknown("guarantee", name, GUARANTEES))
    plan, notes = checked_plan(
        make_model,
        data,
        test,
        guarantees=tuple(name for name in GUARANTEES if name in asked),
        delta=delta,
        train=train,
        train_picked=train_picked,
        b=b,
        tolerance=tolerance,
        sigma=sigma,
    )
    sizes = checked_sizes(n, plan, has_own_test=test is not None)
    warn_of(notes)
    table = sweep(
        partial(run_trial, plan),
        grid={"n": sizes[::-1]},  # the longest runs first, so that the workers end together
        seeds=seeds,
        out=out,
        version=_VERSION,
        jobs=jobs,
        executor=executor,
        progress=progress,
    ).sort_values(["n", "seed"], ignore_index=True)
    # A curve of the runs that happened to survive would flatter.
    if len(failed := table[table["status"] != "ok"]):
        first = failed.iloc[0]
        raise InputError(
            f"{len(failed)} of {len(table)} runs failed, the first at n = {first['n']}: "
            + first["failure"].removeprefix("InputError: ")
        )
    squared = "mean squared error" + ("" if b is None else f" (capped at {b:g})")
    curve = LearningCurve(table=table, loss=squared if plan.regression else "error rate", delta=float(delta))
    style.save(curve.figure, Path(out).expanduser() / "learning-curve")
    return curve
