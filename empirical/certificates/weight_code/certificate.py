"""``certify``: from a trained model and its training set to a bound on its risk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn

from bounds.risk import occam, sequential
from empirical.certificates.guarantee import Guarantee
from empirical.certificates.weight_code.code import decode, encode
from empirical.certificates.weight_code.hidden_state import check_nothing_is_hidden
from empirical.certificates.weight_code.search import search
from empirical.certificates.weight_code.tensors import check_size, check_start, fold_masks
from empirical.inputs.independence import samples
from empirical.inputs.losses import LossFunction, checked_loss
from empirical.inputs.models import evaluation_copy
from empirical.inputs.numbers import COUNT, NOT_NEGATIVE, PROBABILITY
from empirical.inputs.ordered import Steps, check_causal
from empirical.inputs.purity import affordable_batch, check_is_a_function
from empirical.inputs.reading import read_examples
from empirical.inputs.untrained import check_untrained_start
from empirical.sweeps.progress import progress_bar


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Certificate(Guarantee):
    """With probability 1 − ``delta`` over the training set, the risk of ``model`` is at most ``bound``.

    ``bound`` is ``train_loss + complexity``. ``vacuous`` says whether it is no better than ``trivial``, the
    training loss of a constant prediction. ``n`` counts the samples, and ``notes`` says how.

    >>> import torch, empirical
    >>> model, x = torch.nn.Linear(2, 2), torch.randn(200, 2)
    >>> certificate = empirical.certify(model, (x, model(x).argmax(1)), "zero-one", evaluations=20)
    >>> certificate.train_loss < certificate.bound, certificate.n
    (True, 200)
    """

    model: nn.Module
    """The decoded model, in evaluation mode. The guarantee is about this model, and not the original.
    Under ``"cross-entropy"`` it is smoothed, and its own ``model`` is what :func:`decode` gives."""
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
    tensors: tuple[dict[str, Any], ...]
    """Where the bits go: each tensor's ``name``, its ``bits`` to within one, and its ``form`` in words."""

    @property
    def complexity(self) -> float:
        """What the length of the code adds to the training loss."""
        return self.bound - self.train_loss

    def to_dict(self) -> dict[str, Any]:
        """Everything but the model and the bytes, as JSON values."""
        return super().to_dict() | {"complexity": self.complexity}

    def _subject(self) -> str:
        return "risk of the decoded model"

    def _facts(self) -> list[tuple[str, str]]:
        extra = f" + {self.extra_bits:g}" if self.extra_bits else ""
        before = f" ({self.original_train_loss:.4g} before coding)"
        return [
            ("loss", f"{self.loss}, in [0, {self.b:g}]"),
            ("training loss", self._shown(self.train_loss) + before),
            ("complexity", f"{self.complexity:.4g} ({self.bits:,}{extra} bits, n = {self.n:,})"),
        ]


def certify(
    model: nn.Module,
    data: Any,
    loss: str | LossFunction,
    delta: float = 0.05,
    *,
    b: float | None = None,
    ordered: bool = False,
    independent: bool = False,
    start: nn.Module | None = None,
    pretrained: bool = False,
    extra_bits: float = 0,
    evaluations: int = 400,
    search_examples: int = 16384,
    objective: Callable[[float, float], float] | None = None,
    batch_size: int = 512,
    progress: bool = True,
) -> Certificate:
    """Bound the risk of a compressed copy of ``model``, from its training set alone.

    The weights are written in a prefix-free code, whose options are searched for the best bound. The bytes
    are then decoded, and ``bounds.risk.occam`` is applied to the decoded model. ``model`` is left unchanged.

    You vouch that the examples are independent draws from the population or one series in order, and that
    the architecture, the loss, any preprocessing and ``start`` were fixed without looking at them, or are
    paid in ``extra_bits``.

    Args:
        model: Any module that maps a batch to one output per example, however it was trained.
        data: ``(inputs, targets)``, a Dataset of such pairs, or a DataLoader over one. Inputs are a tensor
            or array, or a tuple or dict of them. The first axis counts examples: sequences, not tokens.
        loss: ``"zero-one"``, ``"cross-entropy"`` (smoothed), ``"clipped-squared"``,
            ``"clipped-cross-entropy"``, or a function of ``(outputs, targets)`` that gives each example one
            or more values in [0, b], which are averaged.
        delta: The probability that the bound fails.
        b: The upper end of the loss's range. The clipped losses are cut there. The first two need none.
        ordered: The rows are windows of one text or series, in order. Each prediction is then a sample, and
            the bound is on the expected next-step loss along that series. The model must be causal.
        independent: Vouch that every row is a draw of its own. By default rows with the same inputs count
            once, and near copies and overlapping windows are refused.
        start: A copy of the model from before training. Tensors may then be coded as changes from it, and
            frozen ones are almost free. It must not have seen these data.
        pretrained: Vouch that a ``start`` which already fits the data never saw them.
        extra_bits: log₂ of the number of architectures, starts or values of b, listed in advance, from which
            you picked after seeing the data.
        evaluations: About how many roundings the search tries. It tries a few per tensor in any case.
        search_examples: How many examples it scores each on. The bound always uses all.
        objective: A function of ``(train_loss, bits)`` for the search to lower in place of the bound, which
            holds whatever code is found.
        batch_size: The most examples per call of the model. Large outputs get fewer.
        progress: Whether to show progress on stderr.

    Returns:
        A :class:`~empirical.certificates.Certificate`. Its ``bound`` is about its own ``model``.

    Raises:
        bounds.InputError: The loss leaves [0, b], or the model is random, mixes the examples of a batch, or
            holds anything but parameters, buffers and a few plain settings.

    >>> import torch, empirical
    >>> x = torch.randn(2000, 3, generator=torch.Generator().manual_seed(0))
    >>> model = torch.nn.Linear(3, 1)
    >>> _ = model.load_state_dict({"weight": torch.tensor([[1.9, 0.1, -2.1]]), "bias": torch.tensor([0.02])})
    >>> certificate = empirical.certify(model, (x, x[:, 0] > x[:, 2]), "zero-one", delta=0.05)
    >>> certificate.bound < 0.02, certificate.train_loss, certificate.vacuous
    (True, 0.0, False)
    """
    PROBABILITY.check(delta=delta)
    NOT_NEGATIVE.check(extra_bits=extra_bits)
    COUNT.check(evaluations=evaluations, search_examples=search_examples, batch_size=batch_size)
    check_size(model, start)  # before anything copies it
    examples = read_examples(data, model)
    scored = checked_loss(model, examples, loss, b)
    counted = samples(model, data, examples, ordered=ordered, independent=independent)
    target = evaluation_copy(model)
    fold_masks(target, start)
    if start is not None:
        check_start(target, start)
    check_nothing_is_hidden(model, start)
    batch_size = affordable_batch(evaluation_copy(model), examples, batch_size)

    def mean_loss(subject: nn.Module, *, allow_nan: bool) -> float:
        losses = scored.values(evaluation_copy(subject), examples, batch_size, allow_nan=allow_nan)
        return min(scored.b, counted.mean(losses))

    original_loss = mean_loss(model, allow_nan=scored.name == "zero-one")
    if start is not None and not pretrained:
        check_untrained_start(start, original_loss, examples, scored)
    some = examples.some(search_examples)
    inequality = sequential if isinstance(counted, Steps) else occam
    guarantee = inequality.given(n=counted.n, delta=delta, b=scored.b)

    def bound(train_loss: float, bits: float) -> float:
        return float(guarantee(train_loss=train_loss, bits=bits + extra_bits))

    def searched_loss(candidate: nn.Module) -> float:
        return scored.mean(candidate, some, batch_size, allow_nan=True)

    with progress_bar("certify", shown=progress) as advance:
        recipes = search(target, start, searched_loss, objective or bound, evaluations, advance)
    code, bits = encode(list(recipes.values()), has_start=start is not None)

    # From here on only the bytes are trusted.
    decoded = decode(code, model if start is None else start)
    check_is_a_function(decoded, examples)
    if isinstance(counted, Steps) and counted.by_position:
        check_causal(decoded, examples)  # a mask may be among the rounded tensors
    train_loss = mean_loss(decoded, allow_nan=True)
    return Certificate(
        bound=bound(train_loss, bits),
        model=scored.scored_model(decoded),
        code=code,
        bits=bits,
        extra_bits=float(extra_bits),
        train_loss=train_loss,
        original_train_loss=original_loss,
        trivial=scored.trivial(evaluation_copy(model), examples, batch_size),
        loss=scored.name,
        b=scored.b,
        n=counted.n,
        delta=float(delta),
        notes=counted.notes,
        tensors=tuple(
            {"name": name, "bits": round(recipe.bits, 1), "form": recipe.describe()}
            for name, recipe in recipes.items()
        ),
    )
