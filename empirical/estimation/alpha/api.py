"""``estimate_alpha``, and the checks of its arguments."""

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral, Real
from typing import Any

from bounds.core import InputError, unknown
from empirical.estimation.alpha.arrays import Data, checked
from empirical.estimation.alpha.controls import HELD_OUT, TRAIN
from empirical.estimation.alpha.result import AlphaEstimate, judge
from empirical.sweeps.devices import check_device
from empirical.sweeps.pools import Workers

_BATCH = 32
_IDS_IN_A_BATCH = 2048
"""An id's row of a table learns only from the batches that hold it, so ids need larger ones."""
_MAX_WIDTHS = 64
_RANGES = {
    "m_h": (1, 1024),
    "m_FF": (3, 4096),
    "H": (1, 64),
    "L": (1, 24),
    "channels": (1, 1024),
    "seeds": (1, 100),
    "first_seed": (0, 2**62),
    "steps": (1, 10**6),
    "batch": (1, 2**16),
    "target_rank": (2, 10**9),
}


def estimate_alpha(
    X: Any,
    y: Any,
    *,
    tokens: bool = False,
    classes: bool = False,
    mask: Any = None,
    measure: str = HELD_OUT,
    m_h: Iterable[int] = (1, 2, 4, 8, 16, 24),
    m_FF: int = 96,
    H: int = 1,
    L: int = 1,
    channels: int = 4,
    positions: bool = True,
    sinusoids: bool = True,
    make_model: Callable[..., Any] | None = None,
    seeds: int = 3,
    first_seed: int = 0,
    steps: int = 1000,
    batch: int | None = None,
    rate: float = 5e-3,
    target_rank: int | None = None,
    floor: float | None = None,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> AlphaEstimate:
    """Estimate how fast a task's error falls with the head dimension, as the decay α of its POD spectrum.

    Small Transformers are trained at each head dimension, and their errors are fitted with
    A·ζ(2α, m_h + 1) + c, after Jiang and Li. The widest is trained again with twice the steps and with twice
    the feed-forward width. The estimate is marked unreliable if either helps much, if the models overfit, or
    if the curve has the wrong shape.

    Args:
        X: Sequences, of shape (n, N, d) or (n, N). For unequal lengths, a list or a masked array.
        y: Labels for each position, (n, N) or (n, N, k), or for each sequence, (n,) or (n, k). The masked
            labels of a masked array are not scored.
        tokens: Whether X holds token ids, which then go through an embedding.
        classes: Whether y holds classes counted from 0, or k class probabilities. The loss is then the
            cross-entropy, and otherwise the squared error.
        mask: Of shape (n, N), true on real tokens and false on padding.
        measure: The error to fit: ``"held-out"`` or ``"train"``.
        m_h: The head dimensions. Five or more, over a factor of 16 or more, give a useful interval.
        m_FF: Units of the feed-forward network in front of attention.
        H: Heads, each of dimension ``m_h``.
        L: Attention layers.
        channels: Value channels of each head.
        positions: Whether the model learns position codes.
        sinusoids: Whether up to two thirds of the feed-forward units are sinusoids. The rest are GELU units.
        make_model: Your own model, in place of the general one. ``make_model(m_h)`` returns a
            ``torch.nn.Module`` from a batch of X, unscaled, to a batch of y, or of logits for classes. If it
            also has a keyword ``m_FF``, that is passed too, and the feed-forward width is checked. A padded
            batch comes with the keyword ``mask``.
        seeds: Models for each head dimension, which differ in their starting weights.
        first_seed: The first of their seeds. It also picks the held-out sequences and the batches.
        steps: Steps of Adam.
        batch: Sequences in each step. By default 32, and for token ids enough for about 2,000 tokens.
        rate: The largest learning rate.
        target_rank: The rank at which the spectrum ends, if it is known.
        floor: The error that no model can remove, such as the variance of label noise, if it is known.
        out: A folder that stores each model's errors, so that calling again trains only what is missing.
        jobs: Worker processes. The default is one for each core with ``out``, and otherwise this process.
        device: ``"cpu"``, ``"cuda"`` or ``"cuda:INDEX"``.
        progress: Whether to show progress and time left on stderr.

    Returns:
        An ``AlphaEstimate``: α, its interval, the verdict, and every model's errors.

    Example:
        >>> import empirical, numpy as np
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 200, 4))
        >>> empirical.estimate_alpha(X, noise, m_h=[1, 2, 4], seeds=1, steps=5, progress=False).reliable
        False
    """
    widths = _checked_widths(m_h)
    counts = {"m_FF": m_FF, "H": H, "L": L, "channels": channels, "seeds": seeds, "first_seed": first_seed}
    optional = {"batch": batch, "target_rank": target_rank}
    _check_counts(
        **counts, steps=steps, **{name: value for name, value in optional.items() if value is not None}
    )
    if not (isinstance(rate, Real) and 0 < rate < math.inf):
        raise InputError(f"rate must be a positive number, not {rate!r}")
    if floor is not None and not (isinstance(floor, Real) and 0 <= floor < math.inf):
        raise InputError(f"floor must be a number that is not negative, not {floor!r}")
    if make_model is not None and not callable(make_model):
        raise InputError(f"make_model must be a function of m_h, not {make_model!r:.60}")
    if make_model is not None and (H, L, channels, positions, sinusoids) != (1, 1, 4, True, True):
        raise InputError("H, L, channels, positions and sinusoids shape the general model, not make_model's")
    if measure not in (HELD_OUT, TRAIN):
        raise InputError(unknown("measure", str(measure), (HELD_OUT, TRAIN)))
    if out is not None and (not isinstance(out, str | os.PathLike) or os.path.isfile(out)):
        raise InputError(f"out must be a folder, not {out!r:.200}")
    check_device(device)
    workers = Workers(jobs, device=device)
    data = checked(X, y, mask, tokens=bool(tokens), classes=bool(classes))
    batch = batch or (max(_BATCH, min(256, _IDS_IN_A_BATCH // data.X.shape[1])) if tokens else _BATCH)
    notes = list(_read_as_numbers(data, own_model=make_model is not None))
    for note in notes:  # at once, too, before the wait
        warnings.warn(note, stacklevel=2)

    from empirical.estimation.alpha.runs import Trainer, plan, train_all

    trainer = Trainer(data, make_model)
    if make_model is None and data.outputs - data.classes > H * channels:
        notes.append(
            f"{data.outputs} outputs pass through {H * channels} value channels, which may limit the error; "
            "raise channels to see"
        )
    if not trainer.varies_m_FF:
        notes.append("the feed-forward width was not checked, because make_model has no keyword m_FF")
    if H > 1 or L > 1:
        notes.append(
            "the rate is proved for one head and one layer; with more, this α only describes the curve"
        )
    settings = {name: int(count) for name, count in counts.items() if name != "seeds"}
    settings |= {
        "steps": int(steps),
        "batch": int(batch),
        "positions": bool(positions),
        "sinusoids": bool(sinusoids),
    }
    runs = plan(trainer, widths, range(first_seed, first_seed + seeds), {**settings, "rate": float(rate)})
    table = train_all(trainer, runs, workers, out, progress)
    return judge(table, target_rank=target_rank, floor=floor, notes=notes, measure=measure)


def _read_as_numbers(data: Data, *, own_model: bool) -> Iterator[str]:
    if data.X.dtype.kind in "iu" and not (data.tokens or own_model):
        yield "X holds integers, which were read as numbers; for token ids, pass tokens=True or --tokens"
    if data.y.dtype.kind in "biu" and not data.classes:
        yield "y holds integers, which were read as numbers; for classes, pass classes=True or --classes"


def _checked_widths(m_h: Any) -> list[int]:
    widths = list(m_h) if isinstance(m_h, Iterable) else [m_h]
    for width in widths:
        _check_counts(m_h=width)
    if not 2 <= len(set(widths)) <= _MAX_WIDTHS:
        raise InputError(
            f"m_h must list from 2 to {_MAX_WIDTHS} different head dimensions, not {len(set(widths))}"
        )
    return sorted(set(map(int, widths)))


def _check_counts(**counts: Any) -> None:
    for name, value in counts.items():
        low, high = _RANGES[name]
        if not (isinstance(value, Integral) and low <= int(value) <= high):
            raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r:.60}")
