"""``certify_held_out``: a bound on any model's risk, from examples that it never saw."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from bounds.risk import held_out, occam
from empirical.certificates.guarantee import Guarantee
from empirical.inputs.losses import LossFunction, are_probabilities, bounded_loss
from empirical.inputs.models import evaluation_copy
from empirical.inputs.numbers import COUNT, PROBABILITY
from empirical.inputs.purity import check_is_a_function
from empirical.inputs.reading import read_examples
from empirical.inputs.suspicions import misread_classes, random_dataset, repeated_examples, warn_of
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

    held_out_loss: float
    """The model's mean loss on the held-out examples."""
    loss: str
    """The name of the loss."""
    b: float
    """The upper end of the loss's range."""
    method: str
    """``"exact binomial"`` or ``"kl"``."""
    choices: int
    """The number of models that share ``delta``."""

    def _facts(self) -> list[tuple[str, str]]:
        shared = f", δ shared among {self.choices:,} models" if self.choices > 1 else ""
        return [
            ("loss", f"{self.loss}, in [0, {self.b:g}]"),
            ("held-out loss", f"{self.held_out_loss:.4g} (n = {self.n:,})"),
            ("method", self.method + shared),
        ]


def certify_held_out(
    model: nn.Module,
    data: Any,
    loss: str | LossFunction = "zero-one",
    delta: float = 0.05,
    *,
    b: float | None = None,
    choices: int = 1,
    batch_size: int = 512,
    progress: bool = True,
) -> HeldOutCertificate:
    """Bound the risk of ``model``, as it is, from held-out examples.

    An error rate gets the exact binomial (Clopper–Pearson) bound, and any other loss the kl bound. The model
    runs in evaluation mode, and is left unchanged.

    You vouch that the examples are independent draws from the population, and that neither training nor
    early stopping nor any other choice looked at them, apart from what ``choices`` pays for.

    Args:
        model: Any module that maps a batch to one output per example.
        data: The held-out examples, in any form that :func:`certify` takes.
        loss: ``"zero-one"``, ``"clipped-squared"``, ``"clipped-cross-entropy"``, or a function of
            ``(outputs, targets)`` that gives each example one or more values in [0, b], which are averaged.
        delta: The probability that the bound fails.
        b: The upper end of the loss's range. The clipped losses are cut there. Zero-one loss needs none.
        choices: The number of models from which you picked this one by looking at these examples.
        batch_size: Examples per call of the model.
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
    subject = evaluation_copy(model)
    scored, examples = bounded_loss(loss, b), read_examples(data, model).shuffled()
    check_is_a_function(model, examples, scored.users_function)
    with progress_bar("certify_held_out", shown=progress) as advance:
        mean = scored.mean(subject, examples, batch_size, allow_nan=False, progress=advance)
    n = len(examples)
    # Only a loss that can be nothing but 0 or 1 is a coin. The values that were seen do not show that.
    is_coin = isinstance(loss, str) and scored.name == "zero-one" and _has_one_class(examples.targets)
    if is_coin:
        bound = held_out(errors=round(mean * n), n=n, delta=delta / choices)
    else:
        bound = occam(train_loss=mean, bits=0, n=n, delta=delta / choices, b=scored.b)
    certificate = HeldOutCertificate(
        bound=float(bound),
        trivial=scored.baseline(examples.targets, scored.b),
        n=n,
        delta=float(delta),
        notes=(
            *random_dataset(data),
            *repeated_examples(examples),
            *misread_classes(model, examples, scored),
        ),
        held_out_loss=mean,
        loss=scored.name,
        b=scored.b,
        method="exact binomial" if is_coin else "kl",
        choices=int(choices),
    )
    warn_of(certificate.notes)
    return certificate


def _has_one_class(targets: Tensor) -> bool:
    """Whether each example has one label, as an index or one-hot."""
    is_one_hot = targets.ndim == 2 and are_probabilities(targets) and bool((targets.amax(1) == 1).all())
    return is_one_hot or targets.numel() == len(targets)
