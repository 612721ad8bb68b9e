"""``certify``: from a trained model and its training set to a bound on its risk."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import torch
from torch import nn

from bounds.core import InputError
from bounds.risk import occam
from empirical.certificates.code import decode, encode
from empirical.certificates.examples import read_examples
from empirical.certificates.losses import LossFunction, bounded_loss
from empirical.certificates.purity import check_is_a_function
from empirical.certificates.search import search
from empirical.certificates.state import check_nothing_is_hidden, check_size, check_start, evaluation_copy


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Certificate:
    """With probability 1 − ``delta`` over the training set, the risk of ``model`` is at most ``bound``.

    >>> import torch, empirical
    >>> model, x = torch.nn.Linear(2, 2), torch.randn(200, 2)
    >>> certificate = empirical.certify(model, (x, model(x).argmax(1)), "zero-one", evaluations=20)
    >>> certificate.train_loss < certificate.bound, certificate.n
    (True, 200)
    """

    bound: float
    """The guarantee. It is ``train_loss + complexity``."""
    model: nn.Module
    """The decoded model, in evaluation mode. The guarantee is about this model, and not the original."""
    code: bytes
    """A 12-byte header and the codeword. :func:`decode` turns it into ``model``."""
    bits: int
    """The length of the codeword."""
    extra_bits: float
    """What was paid on top for choices made outside :func:`certify`."""
    train_loss: float
    """The decoded model's mean loss on the training set."""
    original_train_loss: float
    """The same for the model as it was trained."""
    trivial: float
    """The training loss of a constant prediction or, for a loss function of your own, ``b``."""
    loss: str
    """The name of the loss."""
    b: float
    """The upper end of the loss's range."""
    n: int
    """The number of training examples."""
    delta: float
    """The failure probability."""
    tensors: tuple[dict[str, Any], ...]
    """Where the bits go: each tensor's ``name``, its ``bits`` to within one, and its ``form`` in words."""

    @property
    def complexity(self) -> float:
        """What the length of the code adds to the training loss."""
        return self.bound - self.train_loss

    @property
    def vacuous(self) -> bool:
        """Whether the bound is no better than ``trivial``. Within a millionth of it counts as no better."""
        return self.bound >= self.trivial * (1 - 1e-6)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model and the bytes, as JSON values."""
        numbers = {name: value for name, value in vars(self).items() if name not in ("model", "code")}
        return numbers | {
            "tensors": list(self.tensors),
            "complexity": self.complexity,
            "vacuous": self.vacuous,
        }

    def __float__(self) -> float:
        return self.bound

    def __repr__(self) -> str:
        extra = f" + {self.extra_bits:g}" if self.extra_bits else ""
        return (
            f"risk of the decoded model ≤ {self.bound:.4g}, with probability {1 - self.delta:.12g}\n"
            f"  loss           {self.loss}, in [0, {self.b:g}]\n"
            f"  training loss  {self.train_loss:.4g} ({self.original_train_loss:.4g} before coding)\n"
            f"  complexity     {self.complexity:.4g} ({self.bits:,}{extra} bits, n = {self.n:,})\n"
            f"  vacuous        {'yes' if self.vacuous else 'no'} (the trivial risk is {self.trivial:.4g})"
        )


def certify(
    model: nn.Module,
    data: Any,
    loss: str | LossFunction,
    delta: float = 0.05,
    *,
    b: float | None = None,
    start: nn.Module | None = None,
    extra_bits: float = 0,
    evaluations: int = 400,
    search_examples: int = 16384,
    batch_size: int = 512,
) -> Certificate:
    """Bound the risk of a compressed copy of ``model``, from its training set alone.

    The weights are written in a prefix-free code, whose options are searched for the best bound. The bytes
    are then decoded, and ``bounds.risk.occam`` is applied to the decoded model. ``model`` is left unchanged.

    You vouch that the examples are independent draws from the population, and that the architecture, the
    loss, any preprocessing and ``start`` were fixed without looking at them, or are paid in ``extra_bits``.

    Args:
        model: Any module that maps a batch to one output per example, however it was trained.
        data: ``(inputs, targets)``, a Dataset of such pairs, or a DataLoader over one. Inputs are a tensor
            or array, or a tuple or dict of them. The first axis counts examples: sequences, not tokens.
        loss: ``"zero-one"``, ``"clipped-squared"``, ``"clipped-cross-entropy"``, or a function of
            ``(outputs, targets)`` that gives each example one or more values in [0, b], which are averaged.
        delta: The probability that the bound fails.
        b: The upper end of the loss's range. The clipped losses are cut there. Zero-one loss needs none.
        start: A copy of the model from before training. Tensors may then be coded as changes from it, and
            frozen ones are almost free. It must not have seen these data.
        extra_bits: log₂ of the number of architectures, starts or values of b, listed in advance, from which
            you picked after seeing the data.
        evaluations: About how many roundings the search tries. It tries a few per tensor in any case.
        search_examples: How many examples it scores each on. The bound always uses all.
        batch_size: Examples per call of the model.

    Raises:
        bounds.InputError: The loss leaves [0, b], or the model is random, mixes the examples of a batch, or
            holds arrays that are neither parameters nor buffers.

    >>> import torch, empirical
    >>> x = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0))
    >>> model = torch.nn.Linear(3, 1)
    >>> _ = model.load_state_dict({"weight": torch.tensor([[1.9, 0.1, -2.1]]), "bias": torch.tensor([0.02])})
    >>> certificate = empirical.certify(model, (x, x[:, 0] > x[:, 2]), "zero-one", delta=0.05)
    >>> certificate.bound < 0.02, certificate.train_loss, certificate.vacuous
    (True, 0.0, False)
    """
    _check_options(
        delta, extra_bits, evaluations=evaluations, search_examples=search_examples, batch_size=batch_size
    )
    original = evaluation_copy(model)
    precision = next((weights.dtype for weights in model.parameters() if weights.is_floating_point()), None)
    scored, examples = bounded_loss(loss, b), read_examples(data, precision)
    if start is not None:
        check_start(model, start)
    check_size(model, start)
    check_nothing_is_hidden(model, start)
    check_is_a_function(original, examples)
    original_loss = scored.mean(original, examples, batch_size, allow_nan=False)

    guarantee = occam.given(n=len(examples), delta=delta, b=scored.b)

    def bound(train_loss: float, bits: float) -> float:
        return float(guarantee(train_loss=train_loss, bits=bits + extra_bits))

    some = examples[
        torch.randperm(len(examples), generator=torch.Generator().manual_seed(0))[:search_examples]
    ]
    recipes = search(
        model,
        start,
        mean_loss=lambda candidate: scored.mean(candidate, some, batch_size, allow_nan=True),
        score=bound,
        evaluations=evaluations,
    )
    code, bits = encode(list(recipes.values()), has_start=start is not None)

    # From here on only the bytes are trusted.
    decoded = decode(code, model if start is None else start)
    check_is_a_function(decoded, examples)
    train_loss = scored.mean(evaluation_copy(decoded), examples, batch_size, allow_nan=True)
    return Certificate(
        bound=bound(train_loss, bits),
        model=decoded,
        code=code,
        bits=bits,
        extra_bits=float(extra_bits),
        train_loss=train_loss,
        original_train_loss=original_loss,
        trivial=scored.baseline(examples.targets, scored.b),
        loss=scored.name,
        b=scored.b,
        n=len(examples),
        delta=float(delta),
        tensors=tuple(
            {"name": name, "bits": round(recipe.bits, 1), "form": recipe.describe()}
            for name, recipe in recipes.items()
        ),
    )


def _check_options(delta: object, extra_bits: object, **counts: object) -> None:
    if not isinstance(delta, Real) or not 0 < float(delta) < 1:
        raise InputError(f"delta must be strictly between 0 and 1, not {delta!r}")
    if not isinstance(extra_bits, Real) or not 0 <= float(extra_bits) < math.inf:
        raise InputError(f"extra_bits must be a number, at least 0, not {extra_bits!r}")
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number, at least 1, not {count!r}")
