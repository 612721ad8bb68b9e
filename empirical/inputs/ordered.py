"""Data that are one text or series in order: what counts as a sample, and that no model sees ahead."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from bounds.core.errors import InputError
from empirical.inputs.examples import Examples, is_scored
from empirical.inputs.models import evaluation_copy, predictions_in
from empirical.inputs.purity import affordable_batch, thinned
from empirical.inputs.windows import are_in_order, are_windows, overlap_of, sequences_in

_PROBED, _CUTS, _COMPARED = 4, 8, 64


@dataclass(frozen=True)
class Steps:
    """The predictions along a series, each counted once. Take a bound at ``mean(losses)`` and ``n``."""

    fresh: Tensor
    """Which targets are scored and not scored by the row before, by row and position."""
    by_position: bool
    """Whether each position is a sample, or each row."""

    notes = ("the bound is about the next step along this series' own prefixes, and not about another one",)

    @property
    def n(self) -> int:
        return int(self.fresh.sum() if self.by_position else self.fresh.any(1).sum())

    def mean(self, losses: Tensor) -> float:
        if losses.shape[:2] != self.fresh.shape:
            if self.by_position or not self.fresh.any(1).all() or (self.fresh != self.fresh[:1]).any():
                raise InputError("with ordered=True, the loss must give a value for each position")
            return float(losses.reshape(len(losses), -1).nanmean(1).mean())
        each = losses.reshape(*self.fresh.shape, -1).nanmean(2).where(self.fresh, torch.nan)
        return float((each if self.by_position else each.nanmean(1)).nanmean())


def steps(model: nn.Module, examples: Examples) -> Steps:
    """The samples of rows that are windows in order. A target that two rows share counts in the first."""
    targets = examples.targets if examples.targets.ndim > 1 else examples.targets[:, None]
    if are_windows(examples) and not are_in_order(examples):
        raise InputError(
            "the rows are overlapping windows, but not in order at one stride, as those of one series are"
        )
    check_shifted(examples)
    series, by_position = _series(examples), _has_positions(examples.some(_COMPARED))
    if by_position:
        check_causal(model, examples)
    fresh = is_scored(targets).reshape(*targets.shape[:2], -1).any(2)
    # The inputs show an overlap better than a few classes do. Otherwise it is that of a forecast's horizon.
    rows = series if by_position and series is not None else targets
    shared = overlap_of(rows) if are_in_order(examples) else 0
    if shared:
        continues = (rows[1:, :shared] == rows[:-1, -shared:]).flatten(1).all(1)
        scored_before = fresh.clone()
        for row in continues.nonzero()[:, 0].tolist():
            fresh[row + 1, :shared] &= ~scored_before[row, -shared:]
            scored_before[row + 1, :shared] |= scored_before[row, -shared:]
    return Steps(fresh, by_position)


def _has_positions(examples: Examples) -> bool:
    """Whether there is a target for each position of the inputs."""
    series, targets = _series(examples), examples.targets
    if series is None or not _align(series, targets):
        return False
    if series.ndim > 2 or not series.is_floating_point():
        return True
    # A table of floats may as well hold features, unless its targets are its inputs some steps on.
    return any(_same(targets[:, :-lag], series[:, lag:]) for lag in range(1, series.shape[1]))


def predicts_next(examples: Examples) -> bool:
    """Whether the target at each position is the input at the next."""
    series, targets = _series(examples), examples.targets
    return series is not None and _align(series, targets) and _same(targets[:, :-1], series[:, 1:])


def check_shifted(examples: Examples) -> None:
    """Refuse targets that the model is shown: the inputs themselves, or the last of a window."""
    series, targets = _series(examples), examples.targets
    if predicts_next(examples) or (targets == targets.flatten()[0]).all():
        return
    pairs = [(targets, part) for part in examples.all_inputs]
    if series is not None and _align(series, targets):
        pairs.append((targets[:, 1:], series[:, :-1]))
    elif series is not None:
        last = series[:, -1]
        pairs += [(targets, part) for part in (last, *last.reshape(len(last), -1).unbind(1))]
    if any(_same(*pair) for pair in pairs):
        raise InputError(
            "the targets are not shifted, so the model is shown them: pass (ids[:, :-1], ids[:, 1:])"
        )


def check_tokens_are_hidden(model: nn.Module, examples: Examples) -> None:
    """Refuse a classifier that is shown its labels: they are its input tokens, or later ones that it sees."""
    series = _series(examples)
    if predicts_next(examples):
        check_causal(model, examples)
    elif series is not None and _align(series, examples.targets) and _same(examples.targets, series):
        check_shifted(examples)


def check_causal(model: nn.Module, examples: Examples) -> None:
    """Refuse a model whose output at a position changes with the inputs after it."""
    subject, length = evaluation_copy(model), examples.targets.shape[1]
    probe = examples.some(affordable_batch(subject, examples, _PROBED))
    changed = {
        key: _other_values(part, sequences_in(examples)[key])
        for key, part in sequences_in(probe).items()
        if part.shape[1] == length
    }

    def outputs(cut: int) -> Tensor:
        trial = probe.map(torch.clone)
        for key, other in changed.items():
            sequences_in(trial)[key][:, cut:] = other[:, cut:]
        found = predictions_in(trial.run(subject)[0])
        if found.shape[:2] != (len(probe), length):
            raise InputError(
                f"outputs of shape {tuple(found.shape)} do not fit targets of shape "
                f"{tuple(probe.targets.shape)}: the positions must lie along the second axis"
            )
        return thinned(found.flatten(0, 1)).unflatten(0, found.shape[:2])

    original = outputs(length)
    # A causal model repeats the very same sums, so it is allowed far less rounding than another batch is.
    precision = torch.finfo(original.dtype).eps if original.is_floating_point() else 0
    slack = max(4 * precision, 1e-5) * float(original.double().nan_to_num(0, 0, 0).abs().max())
    # At random, since even steps could all fall between the blocks of a block-wise mask.
    inner = 1 + torch.randperm(length - 1, generator=torch.Generator().manual_seed(0))[:_CUTS]
    for cut in sorted({*inner.tolist(), 1, length - 1} - {0, length}):
        if ((outputs(cut).double() - original.double())[:, :cut].abs() > slack).any():
            raise InputError(
                "the model sees later tokens: its output at a position changes with the inputs after it, "
                "so give it a causal mask"
            )


def _series(examples: Examples) -> Tensor | None:
    parts = sequences_in(examples)
    return parts.get("input_ids", next(iter(parts.values()), None))


def _align(series: Tensor, targets: Tensor) -> bool:
    return targets.ndim > 1 and targets.shape[1] == series.shape[1] > 1


def _same(targets: Tensor, inputs: Tensor) -> bool:
    """Whether they agree wherever the targets are scored, but for axes of length 1."""
    targets, inputs = targets.squeeze(), inputs.squeeze()
    scored = is_scored(targets)
    return targets.shape == inputs.shape and bool(scored.any() and (targets == inputs)[scored].all())


def _other_values(part: Tensor, whole: Tensor) -> Tensor:
    """Every entry changed. An id becomes another of the data's, so that it is in the vocabulary."""
    if part.is_floating_point():
        noise = torch.randn(part.shape, generator=torch.Generator().manual_seed(0))
        return part + (noise.to(part.device) * (float(part.double().nan_to_num().std()) or 1)).to(part.dtype)
    ids = whole.long().unique()
    return ids[(torch.searchsorted(ids, part.long().contiguous()) + 1) % len(ids)].to(part.dtype)
