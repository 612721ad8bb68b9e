"""Train models on a fixed data set, and measure their errors on and off it."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from bounds.core import InputError
from empirical.estimation.alpha.arrays import Data
from empirical.estimation.alpha.features import Ids, Vectors
from empirical.estimation.alpha.transformer_stack import GeneralStack, Shape
from empirical.training.loop import fine_adam, train
from empirical.training.streams import stream

_HELD_OUT_SHARE = 0.2
_MOST_MEASURED = 8192
"""The most sequences that an error is measured on."""
_SAMPLE_TOKENS = 2**15
_MOST_STORED = 2**25
"""The most values of fixed features that are kept, and not computed again for each batch."""
_BATCHES_AT_ONCE = 100
_TOKENS_AT_ONCE = 1024

Predict = Callable[[Tensor], Tensor]
"""From the numbers of a batch's sequences to outputs of shape (members, k, N or 1, batch)."""

Errors = tuple[float, float]
"""On the training and on the held-out sequences. NaN if the model diverged."""


@dataclass(frozen=True)
class Dataset:
    """Checked arrays as tensors, split at random into a part to train on and a held-out part."""

    data: Data
    seed: int
    device: str
    _inputs: dict[int, tuple[Vectors, Tensor]] = field(default_factory=dict, repr=False)

    @cached_property
    def parts(self) -> tuple[Tensor, Tensor]:
        """The numbers of the training sequences and of the held-out ones."""
        order = torch.randperm(len(self.data.X), generator=stream(self.seed, "split")).to(self.device)
        held_out = min(round(_HELD_OUT_SHARE * len(order)), _MOST_MEASURED)
        return order[held_out:], order[:held_out]

    @cached_property
    def present(self) -> Tensor | None:
        return self._tensor(self.data.present) if self.data.padded else None

    @cached_property
    def scored(self) -> Tensor | None:
        return None if self.data.scored.all() else self._tensor(self.data.scored.astype("f4"))

    @cached_property
    def last_positions(self) -> Tensor | None:
        """Where a label for the whole sequence is read."""
        present = self.data.present
        if self.data.y.shape[1] > 1:
            return None
        return self._tensor(present.shape[1] - 1 - present[:, ::-1].argmax(1))

    @cached_property
    def as_given(self) -> tuple[Tensor, Tensor]:
        """For a user's model. Integer tokens stay integers, as an embedding needs them."""
        X, y = self.data.X, self.data.y
        tokens = self._tensor(X.astype("i8" if X.dtype.kind in "iu" else "f4"))
        return tokens, self._tensor(y if self.data.classes else y.astype("f4"))

    @cached_property
    def tokens(self) -> Tensor:
        """Ids without gaps, or vectors (n, N, d) whose coordinates have unit variance."""
        X = self.data.X
        if self.data.tokens:
            return self._tensor(np.unique(X, return_inverse=True)[1].reshape(X.shape))
        tokens, spreads = self._centred(X.reshape(*X.shape[:2], -1), self.data.present)
        return self._tensor((tokens / np.where(spreads > 0, spreads, 1)).astype("f4"))

    @cached_property
    def labels(self) -> tuple[Tensor, float]:
        """Classes as they are, or numbers of unit mean variance. Also the factor taken off a loss."""
        if self.data.classes:
            return self._tensor(self.data.y), 1.0
        labels, spreads = self._centred(self.data.y, self.data.scored)
        variance = float(np.mean(spreads**2)) or 1.0
        return self._tensor((labels / variance**0.5).astype("f4")), variance

    def inputs(self, most_sinusoids: int) -> tuple[Vectors | Ids, Tensor]:
        """What turns tokens into features, and the tokens as it takes them."""
        if self.data.tokens:
            return Ids(self.data.vocabulary, most_sinusoids), self.tokens
        if most_sinusoids not in self._inputs:
            n, N, _ = self.tokens.shape
            rows = self.parts[0][: max(1, _SAMPLE_TOKENS // N)].cpu()
            sample = self.tokens[rows].cpu()[self.data.present[rows.numpy()]]
            vectors = Vectors(sample, most_sinusoids).to(self.device)
            fits = n * N * (vectors.plain + vectors.size) <= _MOST_STORED
            self._inputs[most_sinusoids] = vectors, vectors.store(self.tokens) if fits else self.tokens
        return self._inputs[most_sinusoids]

    def _centred(self, values: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In double precision, so that a large offset costs no digits. Also each coordinate's spread."""
        rows = self.parts[0][:_MOST_MEASURED].cpu().numpy()
        centred = (values - values[rows][kept[rows]].mean(0, dtype="f8")) * kept[..., None]
        return centred, centred[rows][kept[rows]].std(0)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)


@dataclass(frozen=True)
class Training:
    """How long and how fast to train."""

    steps: int
    batch: int
    rate: float
    progress: Callable[[float], None]


def train_general(
    data: Dataset, members: Sequence[tuple[int, int]], shape: Shape, training: Training
) -> list[Errors]:
    """The general model's errors for each (m_h, seed)."""
    labels, factor = data.labels
    inputs, tokens = data.inputs(2 * shape.m_FF // 3 if shape.sinusoids else 0)
    model = GeneralStack(
        [stream(seed, "general weights", m_h) for m_h, seed in members],
        [m_h for m_h, _ in members],
        inputs,
        N=tokens.shape[1],
        outputs=data.data.outputs,
        shape=shape,
    ).to(data.device)

    def predict(chosen: Tensor) -> Tensor:
        parts = tokens, data.present, data.last_positions
        return model(*(None if part is None else part.index_select(0, chosen) for part in parts))

    errors = _train_and_measure(model, predict, labels, data, training)
    return [(seen * factor, unseen * factor) for seen, unseen in errors]


def train_own(data: Dataset, seed: int, build: Callable[[], nn.Module], training: Training) -> Errors:
    """The errors of a user's model. Torch's global generator is seeded, and then restored."""
    tokens, labels = data.as_given
    with torch.random.fork_rng(devices=[] if data.device == "cpu" else [data.device]):
        torch.manual_seed(stream(seed, "own weights").initial_seed())
        model = build()
        if not isinstance(model, nn.Module) or not any(w.requires_grad for w in model.parameters()):
            raise InputError(
                f"make_model must return a torch.nn.Module with weights to train, not {model!r:.60}"
            )
        if data.present is not None and not takes_keyword(model.forward, "mask"):
            raise InputError("the sequences are padded, so the model's forward must take the keyword mask")
        model.to(data.device).train()

        def predict(chosen: Tensor) -> Tensor:
            padding = {} if data.present is None else {"mask": data.present[chosen]}
            output = model(tokens.index_select(0, chosen), **padding)
            wanted = (len(chosen), labels.shape[1], data.data.outputs)
            # Broadcasting one shape against another would give a believable loss that means nothing.
            squeezed = tuple(size for size in wanted if size > 1)
            if not isinstance(output, Tensor) or output.squeeze().shape != squeezed:
                got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
                raise InputError(f"the model must return a tensor of shape {squeezed}, not {got}")
            return output.reshape(1, *wanted).transpose(1, 3)

        return _train_and_measure(model, predict, labels, data, training)[0]


def takes_keyword(function: Callable[..., object], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except ValueError:  # a built-in without a signature
        return False


def label_losses(outputs: Tensor, labels: Tensor, *, classes: bool) -> Tensor:
    """From outputs (members, k, N, batch) and a batch of `Data.y` to losses (members, k or 1, N, batch).

    A label's loss is their sum over k. For classes it is the cross-entropy less the label's own entropy, so
    that a perfect model has zero.
    """
    labels = labels.transpose(0, -1)
    if not classes:
        return mse_loss(outputs, labels.expand_as(outputs), reduction="none")
    logarithms = outputs.log_softmax(1)
    if labels.ndim == 2:
        return -logarithms.gather(1, labels.expand(len(outputs), 1, -1, -1))
    return torch.xlogy(labels, labels) - labels * logarithms


def _train_and_measure(
    model: nn.Module, predict: Predict, labels: Tensor, data: Dataset, training: Training
) -> list[Errors]:
    seen, unseen = data.parts

    def total(chosen: Tensor) -> Tensor:
        """A sum, since Adam ignores the scale. Every label counts alike, in any batch."""
        losses = label_losses(predict(chosen), labels.index_select(0, chosen), classes=data.data.classes)
        return (losses if data.scored is None else losses * data.scored[chosen].T).sum((1, 2, 3))

    def batches() -> Iterator[Tensor]:
        order = stream(data.seed, "batches")
        while True:
            picks = torch.randint(len(seen), (_BATCHES_AT_ONCE, training.batch), generator=order)
            yield from seen[picks.to(seen.device)]

    @torch.no_grad()
    def error_on(part: Tensor) -> list[float]:
        pieces = part.split(max(2 * training.batch, _TOKENS_AT_ONCE // data.data.X.shape[1]))
        totals = torch.stack([total(piece) for piece in pieces])
        count = data.data.scored[part.cpu().numpy()].sum() * (1 if data.data.classes else data.data.outputs)
        return (totals.double().sum(0) / count).tolist()

    drawn = batches()
    history = train(
        model,
        lambda step: total(next(drawn)),
        steps=training.steps,
        adam=fine_adam(training.rate),
        progress=training.progress,
    )
    model.eval()
    errors = error_on(seen[: max(len(unseen), _MOST_MEASURED // 2)]), error_on(unseen)
    return [
        (math.nan, math.nan) if diverged or not math.isfinite(on + off) else (on, off)
        for diverged, on, off in zip(history.diverged, *errors, strict=True)
    ]
