"""``certify_held_out``: a bound on any model's risk, from examples that it never saw."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from bounds.risk import held_out, occam, sequential
from empirical.certificates.guarantee import Guarantee
from empirical.inputs.classes import are_probabilities
from empirical.inputs.independence import Draws, samples
from empirical.inputs.losses import LossFunction, checked_loss
from empirical.inputs.models import evaluation_copy
from empirical.inputs.numbers import COUNT, PROBABILITY
from empirical.inputs.purity import affordable_batch, check_is_as_trained
from empirical.inputs.reading import read_examples
from empirical.sweeps.progress import progress_bar


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HeldOutCertificate(Guarantee):
    """What :func:`certify_held_out` returns: with probability 1 − ``delta``, the risk is at most ``bound``.

    It also has ``n``, ``trivial``, ``vacuous``, ``notes`` and ``to_dict()``, as a :class:`Certificate` does.

    >>> import torch, empirical
    >>> model, x = torch.nn.Linear(2, 2), torch.randn(400, 2)
    >>> certificate = empirical.certify_held_out(model, (x, model(x).argmax(1)))
    >>> certificate.held_out_loss, certificate.method
    (0.0, 'exact binomial')
    """

    model: nn.Module
    """The model that the bound is about: a copy of yours, smoothed if the loss is ``"cross-entropy"``."""
    held_out_loss: float
    """Its mean loss on the held-out examples. Where rows repeat, the larger of that with and without them."""
    method: str
    """``"exact binomial"``, ``"kl"`` or ``"sequential"``."""
    choices: int
    """The number of models that share ``delta``."""

    def _facts(self) -> list[tuple[str, str]]:
        shared = f", δ shared among {self.choices:,} models" if self.choices > 1 else ""
        return [
            ("loss", f"{self.loss}, in [0, {self.b:g}]"),
            ("held-out loss", f"{self._shown(self.held_out_loss)} (n = {self.n:,})"),
            ("method", self.method + shared),
        ]


def certify_held_out(
    model: nn.Module,
    data: Any,
    loss: str | LossFunction = "zero-one",
    delta: float = 0.05,
    *,
    b: float | None = None,
    ordered: bool = False,
    independent: bool = False,
    choices: int = 1,
    batch_size: int = 512,
    progress: bool = True,
) -> HeldOutCertificate:
    """Bound the risk of ``model``, as it is, from held-out examples.

    An error rate gets the exact binomial (Clopper–Pearson) bound, and any other loss the kl bound. The model
    runs in evaluation mode, and is left unchanged.

    You vouch that the examples are independent draws from the population or one series in order, and that
    neither training nor early stopping nor any other choice looked at them, but for what ``choices`` pays.

    Args:
        model: Any module that maps a batch to one output per example.
        data: The held-out examples, in any form that :func:`certify` takes.
        loss: ``"zero-one"``, ``"cross-entropy"`` (smoothed), ``"clipped-squared"``,
            ``"clipped-cross-entropy"``, or a function of ``(outputs, targets)`` that gives each example one
            or more values in [0, b], which are averaged.
        delta: The probability that the bound fails.
        b: The upper end of the loss's range. The clipped losses are cut there. The first two need none.
        ordered: The rows are windows of one text or series, in order. Each prediction is then a sample, and
            the bound is on the expected next-step loss along that series. The model must be causal.
        independent: Vouch that every row is a draw of its own. By default rows with the same inputs count
            once, and near copies and overlapping windows are refused.
        choices: The number of models from which you picked this one by looking at these examples.
        batch_size: The most examples per call of the model. Large outputs get fewer.
        progress: Whether to show progress on stderr.

    Returns:
        A :class:`~empirical.certificates.HeldOutCertificate`.

    Raises:
        bounds.InputError: The loss is NaN or leaves [0, b], a label is not one of the classes, or the model
            is random or mixes the examples of a batch.

    >>> import torch, empirical
    >>> model, x = torch.nn.Linear(3, 2), torch.randn(400, 3)
    >>> labels = model(x).argmax(1)
    >>> labels[:11] = 1 - labels[:11]
    >>> round(empirical.certify_held_out(model, (x, labels), "zero-one", delta=0.05).bound, 4)
    0.0451
    """
    PROBABILITY.check(delta=delta)
    COUNT.check(choices=choices, batch_size=batch_size)
    subject, examples = evaluation_copy(model), read_examples(data, model)
    scored = checked_loss(model, examples, loss, b)
    check_is_as_trained(model, examples)
    counted = samples(model, data, examples, ordered=ordered, independent=independent)
    batch_size = affordable_batch(subject, examples, batch_size)
    with progress_bar("certify_held_out", shown=progress) as advance:
        losses = scored.values(subject, examples, batch_size, allow_nan=False, progress=advance)
    mean = min(scored.b, counted.mean(losses))
    # Only a loss that can be nothing but 0 or 1 is a coin. The values that were seen do not show that.
    is_coin = isinstance(loss, str) and scored.name == "zero-one" and _has_one_class(examples.targets)
    if is_coin and isinstance(counted, Draws) and (counted.each(losses) % 1 == 0).all():
        errors = [math.ceil(mean * counted.n - 1e-6), int(losses.sum())]
        bound = max(held_out(errors=errors, n=[counted.n, len(examples)], delta=delta / choices).value)
        method = "exact binomial"
    else:
        method, inequality = ("sequential", sequential) if ordered else ("kl", occam)
        bound = inequality(train_loss=mean, bits=0, n=counted.n, delta=delta / choices, b=scored.b)
    return HeldOutCertificate(
        bound=float(bound),
        trivial=scored.trivial(subject, examples, batch_size),
        n=counted.n,
        delta=float(delta),
        notes=counted.notes,
        model=scored.scored_model(subject),
        held_out_loss=mean,
        loss=scored.name,
        b=scored.b,
        method=method,
        choices=int(choices),
    )


def _has_one_class(targets: Tensor) -> bool:
    """Whether each example has one label, as an index or one-hot."""
    is_one_hot = targets.ndim == 2 and are_probabilities(targets) and bool((targets.amax(1) == 1).all())
    return is_one_hot or targets.numel() == len(targets)
