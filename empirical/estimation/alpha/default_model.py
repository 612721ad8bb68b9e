"""The default model: data put in the form that it reads, and stacks of it trained."""

import math
from contextlib import nullcontext
from dataclasses import fields, replace

import torch
from torch import Tensor, nn

from bounds.core import InputError
from empirical.estimation.alpha.arrays import Given, check_no_sequence_is_empty, read_data
from empirical.estimation.alpha.features import Ids, Vectors
from empirical.estimation.alpha.runs import Models
from empirical.estimation.alpha.task import (
    MOST_MEASURED,
    Task,
    are_distributions,
    check_are_numbers,
    is_whole,
)
from empirical.estimation.alpha.transformer_stack import FEW_QUERIES, GeneralStack, Shape
from empirical.inputs.examples import IGNORED, Examples, is_scored
from empirical.inputs.ordered import predicts_next
from empirical.sweeps.devices import one_thread
from empirical.sweeps.job import Job, Run
from empirical.training.streams import stream

MAX_LENGTH = 1024
MAX_FEATURES = 1024
MAX_STACK_BYTES = 2**30
_SMALL_MODEL_BYTES = 2**24
_MOST_STACKED = 16
_SAMPLE_TOKENS = 2**15


class DefaultModels(Models):
    """Its ``task`` holds ids without gaps or vectors of unit variance, and labels (n, N or 1, k).

    Class indices lack the last axis.
    """

    def __init__(
        self, data: Given, *, tokens: bool | None, classes: bool | None, seed: int, independent: bool
    ) -> None:
        examples = read_data(data, None, classes=bool(classes))
        X, present = _sequences(examples)
        if tokens is None and _may_be_ids(X):
            raise InputError(
                "X holds whole numbers: pass tokens=True (--tokens) if they are token ids, "
                "or tokens=False (--no-tokens) if they are quantities"
            )
        y = _labels(examples.targets, present, classes)
        if classes and predicts_next(examples):
            raise InputError(
                "each label is the next token, and the default model sees every token: "
                "pass a causal make_model, or one label for each sequence"
            )
        X = _ids(X) if tokens else X.reshape(*present.shape, -1)
        self.vocabulary = int(X.max()) + 1 if tokens else 0
        self.outputs = y.shape[2] if y.ndim == 3 else max(2, int(y.max()) + 1)
        self.N, self.d = X.shape[1], X[0, 0].numel()
        if max(self.d, self.outputs) > MAX_FEATURES:
            raise InputError(f"a token or a label may have at most {MAX_FEATURES} coordinates or classes")
        self.readouts = ("each",) if y.shape[1] > 1 else ("last", "first", "mean")

        examples = Examples((X,) if present.all() else (X, present), {}, y)
        soft = bool(classes) and y.ndim == 3
        task = Task.of(examples, classes=bool(classes), soft=soft, seed=seed, independent=independent)
        task = task if tokens else _with_standard_tokens(task)
        super().__init__(task if classes else _with_standard_labels(task))

    def stack_size(self, largest: Run) -> int:
        need = self._bytes(largest)
        if need > MAX_STACK_BYTES:
            remedy = "lower batch or m_FF" + (", or merge rare token ids" if self.vocabulary else "")
            raise InputError(
                f"one model needs {need >> 20:,} MB, and the limit is {MAX_STACK_BYTES >> 20} MB: {remedy}"
            )
        return min(MAX_STACK_BYTES // need, _MOST_STACKED)

    def train(self, runs: list[Run], job: Job) -> list[nn.Module]:
        """One stack, for runs that differ only in ``m_h`` and ``seed``."""
        first = runs[0]
        shape = Shape(**{item.name: first[item.name] for item in fields(Shape)})
        features = self._features(2 * shape.m_FF // 3 if shape.sinusoids else 0)
        generators = [stream(run["seed"], "general weights", run["m_h"]) for run in runs]
        widths = [run["m_h"] for run in runs]
        stack = GeneralStack(generators, widths, features, N=self.N, outputs=self.outputs, shape=shape)
        with one_thread() if self._bytes(runs[-1]) < _SMALL_MODEL_BYTES else nullcontext():
            self.task.train(stack.to(job.device), first, job, seed=first["first_seed"], members=len(runs))
        return [stack.member(index) for index in range(len(runs))]

    def _features(self, most_sinusoids: int) -> Vectors | Ids:
        if self.vocabulary:
            return Ids(self.vocabulary, most_sinusoids)
        return Vectors(_real_tokens(self.task.seen[: max(1, _SAMPLE_TOKENS // self.N)]), most_sinusoids)

    def _bytes(self, run: Run) -> int:
        """An upper estimate of the memory that training one model takes."""
        m_FF, projected = run["m_FF"], run["H"] * (2 * run["m_h"] + run["channels"])
        attention = projected * (4 + 2 * min(self.N, FEW_QUERIES)) + 4 * run["H"] * self.N
        per_token = 8 * (m_FF + self.d + self.outputs) + attention
        weights = 4 * (m_FF + self.d + self.vocabulary) * (projected + m_FF)
        return 4 * run["L"] * (run["batch"] * self.N * per_token + weights)


def _sequences(examples: Examples) -> tuple[Tensor, Tensor]:
    """The tokens, with zero on padding, and which of them are real."""
    named = [*(("", part) for part in examples.inputs), *examples.named_inputs.items()]
    named.sort(key=lambda item: "mask" in item[0] or "pad" in item[0])
    X = named[0][1].cpu()
    if X.ndim not in (2, 3):
        raise InputError(f"X must have shape (sequences, N, d) or (sequences, N), not {tuple(X.shape)}")
    if not 2 <= X.shape[1] <= MAX_LENGTH:
        raise InputError(f"a sequence must have from 2 to {MAX_LENGTH} tokens, but X has N = {X.shape[1]}")
    masks = [(name, part.cpu()) for name, part in named[1:]]
    if len(masks) > 1 or any(part.shape != X.shape[:2] or (part != part.bool()).any() for _, part in masks):
        raise InputError(
            "the default model reads sequences and at most one mask of 0 and 1, of shape (sequences, N): "
            "for other inputs, pass make_model"
        )
    present = _real(*masks[0]) if masks else torch.ones(X.shape[:2], dtype=torch.bool)
    check_no_sequence_is_empty(present.numpy())
    if not (present.sum(1) > 1).any():
        raise InputError("every sequence has one token, so attention has nothing to choose from")
    X = X if X.is_floating_point() or X.dtype == torch.bool else X.long()
    X = X.masked_fill(~(present if X.ndim == 2 else present[..., None]), 0)
    unusable = ~(X.double().abs() <= 1e30).flatten(1).all(1)
    if unusable.any():
        raise InputError(
            f"X has NaN or values beyond 1e30 in {int(unusable.sum())} sequences, "
            f"the first at index {int(unusable.int().argmax())}"
        )
    return X, present


def _real(name: str, mask: Tensor) -> Tensor:
    """Torch's masks are true on padding, and Hugging Face's on real tokens. No sequence is all padding."""
    mask = mask.bool()
    if name == "attention_mask" or mask.all(1).any():
        return mask
    if "pad" in name or not mask.any(1).all():
        return ~mask
    raise InputError(
        "every sequence is padded, so the mask could be true on real tokens or on padding: "
        "pass arrays X and y with mask=, true on real tokens"
    )


def _may_be_ids(X: Tensor) -> bool:
    """Vectors of floats, such as pixels or one-hot codes, are quantities even if they are whole."""
    return X.dtype != torch.bool and is_whole(X) and (X[0, 0].numel() == 1 or not X.is_floating_point())


def _ids(X: Tensor) -> Tensor:
    if X[0, 0].numel() > 1:
        raise InputError(f"token ids must have shape (sequences, N), not {tuple(X.shape)}")
    return _whole_numbers("token id", X.reshape(X.shape[:2])).unique(return_inverse=True)[1]


def _whole_numbers(kind: str, values: Tensor) -> Tensor:
    if not is_whole(values):
        raise InputError(f"a {kind} must be a whole number, not {values[values != values.round()][0]:g}")
    values = values.long()
    if (values < 0).any():
        row = int((values < 0).any(1).int().argmax())
        raise InputError(
            f"sequence {row} has the negative {kind} {int(values[row].min())}: if that is padding, mask it"
        )
    return values


def _labels(y: Tensor, present: Tensor, classes: bool | None) -> Tensor:
    n, N = present.shape
    if y.ndim > 3 or (y.ndim == 3 and y.shape[1] != N):
        raise InputError(
            f"y must have shape ({n}, {N}), ({n}, {N}, k), ({n},) or ({n}, k), not {tuple(y.shape)}"
        )
    y = y.cpu()
    # N floats that add up to 1 are the probabilities of N classes, and not a class at each position.
    are_N_classes = classes and y.ndim == 2 and y.is_floating_point() and are_distributions(y)
    per_position = y.shape[1:2] == (N,) and not are_N_classes
    y = y.double().reshape(n, N if per_position else 1, -1)
    if per_position:
        y = y.masked_fill(~present[..., None], IGNORED)
    if classes is None:
        check_are_numbers(y)
    if classes and y.shape[2] == 1:
        scored = is_scored(y[..., 0])
        return _whole_numbers("class label", y[..., 0].where(scored, 0)).where(scored, IGNORED)
    if classes and not are_distributions(y):
        raise InputError("class probabilities must not be negative and must add up to 1")
    return y


def _real_tokens(examples: Examples) -> Tensor:
    tokens, *padding = examples.inputs
    return tokens[padding[0]] if padding else tokens.flatten(0, 1)


def _with_standard_tokens(task: Task) -> Task:
    """Centred in double precision, so that a large offset costs no digits."""
    spreads, centres = torch.std_mean(_real_tokens(task.seen[:MOST_MEASURED]).double(), 0, correction=0)

    def standard(examples: Examples) -> Examples:
        tokens, *padding = examples.inputs
        tokens = ((tokens.double() - centres) / spreads.where(spreads > 0, 1)).float()
        return replace(examples, inputs=(tokens * padding[0][..., None], *padding) if padding else (tokens,))

    return replace(task, seen=standard(task.seen), unseen=standard(task.unseen))


def _with_standard_labels(task: Task) -> Task:
    """Centred, and of unit mean variance."""
    sample = task.seen.targets[:MOST_MEASURED]
    known = sample.where(is_scored(sample), math.nan)
    centres = known.nanmean((0, 1)).nan_to_num()
    variance = float((known - centres).square().nanmean()) or 1.0

    def standard(examples: Examples) -> Examples:
        labels = ((examples.targets - centres) / variance**0.5).float()
        return replace(examples, targets=labels.where(is_scored(examples.targets), IGNORED))

    return replace(task, seen=standard(task.seen), unseen=standard(task.unseen), unit=variance)
