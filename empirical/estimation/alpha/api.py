"""``estimate_alpha``, and the checks of its arguments."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from bounds.core import InputError, unknown
from empirical.estimation.alpha.controls import HELD_OUT, TRAIN
from empirical.estimation.alpha.result import SEVERAL_HEADS, AlphaEstimate, judge
from empirical.estimation.sizes import checked_list
from empirical.inputs.numbers import NOT_NEGATIVE, POSITIVE, whole_numbers
from empirical.sweeps.devices import check_device
from empirical.sweeps.pools import Workers

if TYPE_CHECKING:
    from torch import Tensor, nn

_WIDTHS = (1, 2, 4, 8, 16, 24)


def estimate_alpha(
    X: Any,
    y: Any = None,
    *,
    make_model: Callable[..., "nn.Module"] | None = None,
    train: Callable[["nn.Module", Any, "Tensor"], Any] | None = None,
    tokens: bool | None = None,
    classes: bool | None = None,
    mask: Any = None,
    independent: bool = False,
    measure: str = HELD_OUT,
    m_h: Iterable[int] | None = None,
    m_FF: int = 96,
    H: int = 1,
    L: int = 1,
    channels: int = 4,
    positions: bool = True,
    sinusoids: bool = True,
    seeds: int = 3,
    first_seed: int = 0,
    steps: int | None = None,
    max_steps: int = 8000,
    batch: int | None = None,
    rate: float | None = None,
    target_rank: int | None = None,
    floor: float | None = None,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> AlphaEstimate:
    """Estimate how fast a task's error falls with the head dimension, as the decay α of its POD spectrum.

    Models are trained at each head dimension, and their errors are fitted with A·ζ(2α, m_h + 1) + c, after
    Jiang and Li. The widest model alone also predicts the whole curve. It is trained again with twice the
    steps and twice the feed-forward width, and the estimate is marked unreliable if either helps much, if
    the models overfit, or if the curve has the wrong shape.

    Args:
        X: ``(inputs, labels)``, a Dataset or a DataLoader; or, with ``y``, the inputs alone. The default
            model reads sequences (n, N, d) or (n, N), and at most one mask. For unequal lengths, X may also
            be a list of sequences or a masked array.
        y: Labels for each position, (n, N) or (n, N, k), or for each sequence, (n,) or (n, k). Masked labels
            and −100 are not scored.
        make_model: Builds your own ``torch.nn.Module``, which gets the inputs as they are. If it takes no
            ``m_h``, its heads are narrowed for you. If it takes ``m_FF``, that width is checked too.
        train: Your own loop for that model, ``train(model, inputs, labels)``, in place of Adam.
        tokens: Whether X holds token ids. The default model needs to know if X holds whole numbers.
        classes: Whether the labels are classes counted from 0 or their probabilities, scored by
            cross-entropy, or else numbers, scored by squared error. Whole numbers need it, unless your
            model gives a logit for each class, or one logit for labels 0 and 1.
        mask: Of shape (n, N), true on real tokens. Your model gets it as the keyword ``mask``.
        independent: Vouches that every sequence is a draw of its own. By default, copies stay on one side
            of the split, and near copies and overlapping windows are refused.
        measure: The error to fit: ``"held-out"`` or ``"train"``.
        m_h: The head dimensions. By default 1, 2, 4, 8, 16 and 24, or up to a narrowed model's own.
        m_FF: Units of the feed-forward network in front of attention.
        H: The default model's heads, each of dimension ``m_h``.
        L: Its attention layers.
        channels: Value channels of each of its heads.
        positions: Whether it learns position codes.
        sinusoids: Whether up to two thirds of its feed-forward units are sinusoids, and not GELU units.
        seeds: Models for each head dimension.
        first_seed: The first of their seeds. It also picks the held-out sequences.
        steps: Steps of Adam. By default 1,000, doubled for as long as training limits the error.
        max_steps: Where that doubling ends. The control takes twice as many.
        batch: Sequences in each step. By default 32 or 64, and with ``tokens`` about 2,000 tokens.
        rate: The largest learning rate. By default it is searched on the widest model.
        target_rank: The rank at which the spectrum ends, if it is known.
        floor: The error that no model can remove, such as the variance of label noise, if it is known.
        out: A folder that stores each model's errors, so that calling again trains only what is missing.
        jobs: Worker processes. The default is one for each core with ``out``, and otherwise this process.
        device: ``"cpu"``, ``"cuda"`` or ``"cuda:INDEX"``.
        progress: Whether to show progress and time left on stderr.

    Returns:
        An ``AlphaEstimate``: α, its interval, the verdict, and the measured and the predicted ``curve``.

    Example:
        >>> import empirical, numpy as np
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 200, 4))
        >>> empirical.estimate_alpha(X, noise, m_h=[1, 2, 4], seeds=1, steps=5, progress=False).reliable
        False
    """
    widths = None if m_h is None else checked_list("m_h", m_h, whole_numbers(1, 1024), fewest=2, most=64)
    whole_numbers(3, 4096).check(m_FF=m_FF)
    whole_numbers(1, 64).check(H=H)
    whole_numbers(1, 24).check(L=L)
    whole_numbers(1, 1024).check(channels=channels)
    whole_numbers(1, 100).check(seeds=seeds)
    whole_numbers(0, 2**62).check(first_seed=first_seed)
    whole_numbers(1, 10**6).check(max_steps=max_steps)
    whole_numbers(1, 10**6).check_if_given(steps=steps)
    whole_numbers(1, 2**16).check_if_given(batch=batch)
    whole_numbers(2, 10**9).check_if_given(target_rank=target_rank)
    POSITIVE.check_if_given(rate=rate)
    NOT_NEGATIVE.check_if_given(floor=floor)
    if make_model is not None and (H, L, channels, positions, sinusoids) != (1, 1, 4, True, True):
        raise InputError("H, L, channels, positions and sinusoids shape the default model, not make_model's")
    if train is not None and (make_model is None or not callable(train)):
        raise InputError("train must be a function train(model, inputs, labels), and needs make_model")
    if measure not in (HELD_OUT, TRAIN):
        raise InputError(unknown("measure", str(measure), (HELD_OUT, TRAIN)))
    if out is not None and (not isinstance(out, str | os.PathLike) or os.path.isfile(out)):
        raise InputError(f"out must be a folder, not {out!r:.200}")
    check_device(device)
    workers = Workers(jobs, device=device)

    # These load torch, which a summary of stored errors does not need.
    from empirical.estimation.alpha.default_model import DefaultModels
    from empirical.estimation.alpha.own_model import OwnModels
    from empirical.estimation.alpha.protocol import FIRST_RATE, FIRST_STEPS, Plan
    from empirical.estimation.alpha.runs import Runner

    first_seed, m_FF = int(first_seed), int(m_FF)
    reading: dict[str, Any] = {"classes": classes, "seed": first_seed, "independent": independent}
    settings: dict[str, Any] = {"m_FF": m_FF, "first_seed": first_seed}
    data, notes = (X, y, mask), []
    models: DefaultModels | OwnModels
    if make_model is None:
        models = DefaultModels(data, tokens=tokens, **reading)
        settings |= {"H": H, "L": L, "channels": channels}
        settings |= {"positions": bool(positions), "sinusoids": bool(sinusoids)}
        free_outputs = models.outputs - bool(classes)
        if free_outputs > H * channels:
            notes.append(
                f"{free_outputs} independent outputs pass through {H * channels} value channels, which may "
                "limit the error; raise channels to see"
            )
        if H > 1 or L > 1:
            notes.append(SEVERAL_HEADS)
    else:
        models = OwnModels(make_model, train, data, widest=max(widths or _WIDTHS), m_FF=m_FF, **reading)
        widths, notes = models.widths_up_to_own(widths), models.notes
    if train is None:
        settings["steps"] = steps or min(FIRST_STEPS, max_steps)
        settings["batch"] = batch or models.task.usual_batch(tokens=bool(tokens))
        settings["rate"] = float(rate or FIRST_RATE)
    else:
        settings |= {"steps": 1, "rate": None}
        if (steps, batch, rate) != (None, None, None):
            notes.append("steps, batch and rate were not used, because train does the training")

    needs_a_folder = out is None and jobs not in (None, 1)
    with TemporaryDirectory() if needs_a_folder else nullcontext(out) as folder:
        runner = Runner(models, workers, None if folder is None else Path(folder).expanduser(), progress)
        plan = Plan(runner, widths or _WIDTHS, range(first_seed, first_seed + seeds), measure, settings)
        plan = plan.with_best_readout()
        if train is None and rate is None:
            plan = plan.with_best_rate()
        if train is None and steps is None:
            plan = plan.lengthened(max_steps)
        table = plan.table()
    training = {} if train else {name: plan.settings[name] for name in ("steps", "batch", "rate")}
    if len(models.readouts) > 1:
        training["read_at"] = plan.settings["read_at"]
    return judge(table, target_rank=target_rank, floor=floor, notes=notes, measure=measure, training=training)
