"""``pick_to_learn``: train on the few examples that the model needs, and bound its error by their number."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from bounds.core import InputError, unknown
from bounds.risk import compression
from empirical.certificates.blindness import check_is_blind
from empirical.certificates.guarantee import Guarantee
from empirical.certificates.trainers import AveragingTrainer
from empirical.certificates.worst_examples import Criterion, Unpicked
from empirical.inputs.examples import Examples
from empirical.inputs.independence import Draws, check_is_fixed, draws
from empirical.inputs.losses import BoundedLoss, bounded_loss, checked_loss
from empirical.inputs.models import evaluation_copy, new_model, seeded
from empirical.inputs.numbers import COUNT, NOT_NEGATIVE, PROBABILITY, WHOLE
from empirical.inputs.purity import affordable_batch, check_is_a_function
from empirical.inputs.reading import read_examples
from empirical.inputs.smoothing import SMOOTHING
from empirical.inputs.trainer import UsersTrainer, call_users
from empirical.inputs.trivial import always_the_usual
from empirical.inputs.untrained import check_untrained
from empirical.sweeps.progress import progress_bar

_FEWEST_PER_ROUND = 4
_GROWTH = 32
"""A long list grows by one part in this many, so that the rounds are logarithmic in its length."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CompressionCertificate(Guarantee):
    """What :func:`pick_to_learn` returns: with probability 1 − ``delta``, ``model`` errs at most ``bound``.

    It also has ``n``, ``trivial``, ``vacuous``, ``notes`` and ``to_dict()``, as a :class:`Certificate` does.

    >>> import torch, empirical
    >>> x = torch.linspace(-1, 1, 50)[:, None]
    >>> done = empirical.pick_to_learn(lambda: torch.nn.Linear(1, 2), (x, x[:, 0].abs() > 0.5), rounds=1)
    >>> done.rounds, x[done.picked].shape[1:]
    (1, torch.Size([1]))
    """

    model: nn.Module
    """The trained model, in evaluation mode, and smoothed if the loss is ``"cross-entropy"``."""
    picked: list[int]
    """The rows of the picked examples, in the order picked. Any others still wrong come last."""
    rounds: int
    """How many times examples were added and the model was trained."""
    tolerance: float | None
    """The largest error, or cross-entropy, that counts as right."""
    choices: int
    """The number of set-ups that share ``delta``."""

    def _subject(self) -> str:
        return "error rate" if self.loss == "zero-one" else "risk"

    def _facts(self) -> list[tuple[str, str]]:
        error = "a wrong class" if self.tolerance is None else f"a miss by more than {self.tolerance:g}"
        if self.loss == "cross-entropy":
            error = f"a loss above {self.tolerance:.3g}, which is charged b = {self.b:.3g}"
        shared = f", δ shared among {self.choices:,} set-ups" if self.choices > 1 else ""
        return [
            ("an error is", error),
            ("picked", f"{len(self.picked):,} of n = {self.n:,}, in {self.rounds:,} rounds"),
            ("method", f"sample compression{shared}"),
        ]


def pick_to_learn(
    make_model: Callable[[], nn.Module],
    data: Any,
    delta: float = 0.05,
    *,
    seed: int = 0,
    train: UsersTrainer | None = None,
    loss: str = "zero-one",
    tolerance: float | None = None,
    independent: bool = False,
    pretrained: bool = False,
    per_round: int | None = None,
    rounds: int | None = None,
    choices: int = 1,
    batch_size: int = 512,
    progress: bool = True,
) -> CompressionCertificate:
    """Train a model by sample compression, and bound its error rate with no held-out data.

    Each round picks the few examples that the model gets most wrong, and trains further on all those picked
    so far. It stops when every other example is right. The bound is ``bounds.risk.compression``, which
    depends only on how many were picked.

    You vouch that the examples are independent draws from the population, and that the architecture, any
    preprocessing or pretraining, the seed and every option were fixed without looking at them.

    Args:
        make_model: A class or a function that takes no arguments and builds a new module.
        data: The training examples, in any form that :func:`certify` takes.
        delta: The probability that the bound fails.
        seed: Seeds the generators of torch, numpy and Python for ``make_model`` and for each round.
        train: Your own ``train(model, inputs, targets)``, which takes some steps on the picked examples and
            changes the model in place. The default takes 25 or more AdamW steps and averages the weights.
            It blurs a classifier's inputs with mixup and noise, if they are one tensor of redundant floats.
        loss: ``"zero-one"`` bounds the chance that an example is wrong. ``"cross-entropy"`` bounds the
            smoothed loss, by ``tolerance`` where an example is right and its largest value elsewhere.
        tolerance: For regression, the largest absolute error that counts as right. Without it the targets
            are classes. An example with several targets is wrong if any of them is. For cross-entropy it is
            the largest mean loss that counts as right: by default a quarter of a uniform guess's.
        independent: Vouch that every row is a draw of its own, as for :func:`certify`.
        pretrained: Vouch that a new model which already fits the data never saw them.
        per_round: Examples to pick in a round. The default is 4, or 1/32 of those picked if that is more.
        rounds: Stop after this many. Examples that are still wrong then count as picked.
        choices: The number of set-ups or seeds, listed in advance, from which you keep the best.
        batch_size: Examples per call of the model when looking for wrong ones. It changes no result.
        progress: Whether to show progress on stderr.

    Returns:
        A :class:`~empirical.certificates.CompressionCertificate`, with ``model``, ``bound`` and ``picked``.

    Raises:
        bounds.InputError: A label is not one of the classes, the loss is not finite, the model is random or
            mixes the examples of a batch, or ``train`` or the model holds the data set or a part of it.

    >>> import torch, empirical
    >>> x = torch.randn(1000, 2, generator=torch.Generator().manual_seed(0))
    >>> done = empirical.pick_to_learn(lambda: torch.nn.Linear(2, 2), (x, x[:, 0] > 0), delta=0.05)
    >>> done.bound < 0.15, len(done.picked) < 100
    (True, True)
    """
    PROBABILITY.check(delta=delta)
    WHOLE.check(seed=seed)
    NOT_NEGATIVE.check_if_given(tolerance=tolerance)
    COUNT.check_if_given(per_round=per_round, rounds=rounds)
    COUNT.check(choices=choices, batch_size=batch_size)
    model = new_model(make_model, seed)
    examples = read_examples(data, model)
    check_is_blind(examples, model, train=train)
    scored, criterion = _criterion(model, examples, loss, tolerance)
    if not independent:
        check_is_fixed(data)
    counted = draws(examples, independent=independent)
    if not pretrained:
        check_untrained(make_model, examples, classes=not criterion.regression)
    batch_size = affordable_batch(evaluation_copy(model), examples, batch_size)
    trainer = partial(call_users, train) if train else AveragingTrainer(model, criterion)
    unpicked = Unpicked(examples, criterion, batch_size)

    picked: list[int] = []
    with progress_bar("pick_to_learn", shown=progress) as advance:
        for done in itertools.count():
            usual = per_round or max(_FEWEST_PER_ROUND, len(picked) // _GROWTH)
            # Only copies see the other examples, so that nothing of them can stay in the model.
            subject = evaluation_copy(model)
            rows, wrong = unpicked.take_worst(subject, len(examples) if done == rounds else usual)
            advance(len(picked) / (len(picked) + wrong + 1))
            picked += rows
            if not rows or done == rounds:
                break
            with seeded(seed, done + 1):
                trainer(model, examples[torch.tensor(picked)])

    model = evaluation_copy(model)
    check_is_a_function(model, examples)
    picked += unpicked.wrong_copies(subject)
    if loss == "zero-one":
        if_right, trivial = 0.0, always_the_usual(examples.targets, tolerance)
    else:
        if_right, trivial = criterion.tolerance or 0.0, scored.baseline(examples.targets, scored.b)
    return CompressionCertificate(
        bound=if_right + (scored.b - if_right) * _error_rate(picked, counted, delta / choices),
        trivial=trivial,
        n=counted.n,
        loss=scored.name,
        b=scored.b,
        delta=float(delta),
        notes=counted.notes,
        model=scored.scored_model(model),
        picked=picked,
        rounds=done,
        tolerance=criterion.tolerance,
        choices=int(choices),
    )


def _criterion(
    model: nn.Module, examples: Examples, loss: str, tolerance: float | None
) -> tuple[BoundedLoss, Criterion]:
    """The loss that is to be bounded, and what counts as wrong."""
    if loss == "cross-entropy":
        smoothed = checked_loss(model, examples, loss, None)
        uniform = smoothed.b + math.log(SMOOTHING)
        right = uniform / 4 if tolerance is None else min(float(tolerance), smoothed.b)
        return smoothed, Criterion(right, smoothed.function)
    if loss != "zero-one":
        raise InputError(unknown("loss", loss, ["zero-one", "cross-entropy"]))
    if tolerance is not None:
        check_is_a_function(model, examples)
        return bounded_loss(loss, None), Criterion(float(tolerance))
    if examples.targets.is_floating_point() and (examples.targets != examples.targets.round()).any():
        raise InputError(
            "the targets are not classes: for regression give the tolerance that counts as right"
        )
    return checked_loss(model, examples, loss, None), Criterion(None)


def _error_rate(picked: list[int], counted: Draws, delta: float) -> float:
    """The larger bound: if repeats are chance every row is a draw, and if they are copies each input is."""
    rows = len(counted.groups)
    of_inputs = max(len(counted.groups[picked].unique()), math.ceil(len(picked) * counted.n / rows))
    return float(max(compression(picked=[len(picked), of_inputs], n=[rows, counted.n], delta=delta).value))
