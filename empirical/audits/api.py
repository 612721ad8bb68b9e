"""``audit``: from a trained model to its norms, spectra and bounds."""

import math
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track
from torch import nn

from bounds.core import InputError
from empirical.audits import risk, rows
from empirical.audits.assumptions import assumption_rows
from empirical.audits.margins import best_margin, small_margins
from empirical.audits.network import samples
from empirical.audits.network.changes import changes
from empirical.audits.network.forward_check import check_forward
from empirical.audits.network.measure import measure
from empirical.audits.network.model_class import ModelClass
from empirical.audits.network.network import Network
from empirical.audits.network.steps import Step
from empirical.audits.network.truncation import truncations
from empirical.audits.opening import open_model
from empirical.audits.report import write_folder
from empirical.audits.result import Audit
from empirical.audits.text import token_sequences
from empirical.inputs import independence, numbers
from empirical.inputs.examples import Examples
from empirical.inputs.reading import read_examples

_USUAL_SEQUENCES = 10**9
_TOKENS_PER_DIMENSION = 10


def audit(
    model: Any,
    *,
    inputs: Any = None,
    text: str | os.PathLike[str] | None = None,
    data: Any = None,
    independent: bool = False,
    start: Any = None,
    tolerance: float = 0.1,
    n: float | None = None,
    N: int | None = None,
    B_x: float | None = None,
    delta: float = 0.05,
    layout: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    H: int | None = None,
    settings: Mapping[str, Any] | None = None,
    member: int | None = None,
    check: bool | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Audit:
    """Measure a trained Transformer's norms, ranks and spectra, and compute its generalisation bounds.

    Args:
        model: A live module, which is left as it was found; a Hugging Face ``name`` or ``name@revision``; a
            folder of weights or of a LoRA adapter; a weights file; or a state dict. No code from a file is
            run.
        inputs: Sample inputs, on which each head's truncation error is measured. They come as for any other
            call, or as a list of sequences, or a .npy file.
        text: A text file to use as sample inputs, through the model's own tokenizer.
        data: The training set, with a class for each example or each position. It adds the margin bound on
            the error rate.
        independent: Vouch that every row of ``data`` is an independent draw. Otherwise copies count once,
            and near copies and overlapping windows are refused.
        start: The pretrained model, in any form that ``model`` takes. The bounds then charge only for the
            change from it. It must not have seen the training data.
        tolerance: The relative change in a head's output that its least dimension must keep within.
        n: The number of training sequences at which the risk bounds are evaluated. By default it is the
            size of ``data``, or else 1e9.
        N: The longest sequence that the bounds cover. By default it is the model's own limit.
        B_x: The largest ℓ2 norm of an input vector or image patch. Token ids need none.
        delta: The failure probability of the train-test gap.
        layout: A built-in family's name, or your own description as a dict or a JSON file.
        H: The number of heads, where no configuration gives it.
        settings: Others that the weights do not show, such as ``activation``, ``norm_eps`` and ``causal``.
        member: Which model to read from a stack of this package's own.
        check: Whether to compare the rebuilt forward pass with the real model's. That loads the whole
            model, so by default a saved one is checked only when there are sample inputs or data.
        out: A folder for report.html, its figures and audit.json.

    Returns:
        An `Audit`. Each of its bounds says whether it is a guarantee or an indication, and why.

    >>> import empirical, torch
    >>> encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    >>> done = empirical.audit(encoder, inputs=torch.randn(10, 6, 8), n=1000)
    >>> list(done.matrices["role"]), done.check["error"] < 1e-4, done.sample["beat"]
    (['q', 'k', 'v', 'o', 'up', 'down'], True, 0)
    """
    numbers.POSITIVE.check_if_given(tolerance=tolerance, n=n, N=N, B_x=B_x)
    numbers.PROBABILITY.check(delta=delta)
    numbers.COUNT.check(**{name: int(x) if x == int(x) else x for name, x in [("n", n), ("N", N)] if x})
    if inputs is not None and text is not None:
        raise InputError("give sample inputs either as text or as inputs, not both")
    if out is not None and os.path.exists(out) and not os.path.isdir(out):
        raise InputError(f"out must be a folder, but {os.fspath(out)} is a file")
    N = None if N is None else int(N)
    module = model if isinstance(model, nn.Module) else nn.Identity()
    shown = [] if inputs is None else samples.read_samples(inputs, module)
    labelled = [] if data is None else [read_examples(data, module)]
    if labelled and not independent:
        independence.check_is_fixed(data)
    draws = independence.draws(labelled[0], independent=independent) if labelled else None
    settings = {**(settings or {}), **({} if H is None else {"H": H})}
    batches = labelled or shown
    opening = partial(open_model, batches=batches, layout=layout, settings=settings, member=member, N=N)
    network = opening(model)
    if not network.attentions:
        raise InputError(f"{network.name} has no attention, so it is no Transformer to audit")
    notes = list(draws.notes) if draws else []
    if text is not None:
        ids, more = token_sequences(text, network)
        shown, notes = samples.read_samples(ids, module), notes + more
    shown, labelled = samples.fitted(shown, network), samples.fitted(labelled, network)
    tokens, seen = samples.count_tokens(shown, network) if shown else 0, shown + labelled
    B_x, radius_doubts = _input_radius(network, seen, B_x)
    checked = _check(network, seen, N, check)
    N, passed = N or network.covered_length(seen), not checked["skipped"]
    doubts = network.doubts(checked=passed, N=N)
    shares = small_margins(network, labelled, checked=passed) if labelled else None

    started = None if start is None else opening(start)
    moved = None if started is None else changes(network, started)
    held = ModelClass(network, measure(network.steps, partial(_progress, "Norms")), moved or {})
    cuts = truncations(network, shown, partial(_progress, "Sample")) if shown else {}
    heads = rows.head_table(held.measured, cuts, tolerance)
    sample = None
    if shown:
        beat = int((heads["closest_to_bound"] > 1 + 1e-6).sum())
        sample = {"sequences": sum(map(len, shown)), "tokens": tokens, "tolerance": tolerance, "beat": beat}

    n = int(n or (draws.n if draws else _USUAL_SEQUENCES))
    # One output is a regression's, unless the data show it to be a logit.
    several = network.has_head and network.output_width > 1
    classes = max(network.output_width, 2) if several or labelled else None
    start_name = started.name if started else None
    assumptions = assumption_rows(network, B_x, classes=classes, labelled=bool(labelled), start=start_name)
    net = held.architecture(B_x, radius_doubts + doubts)
    evaluated = risk.bound_rows(held, net, classes=classes, n=n, N=N, delta=delta)
    bounds = [risk.with_status(row, radius_doubts + doubts, assumptions) for row in evaluated]
    if draws and shares is not None:
        error_rate = best_margin(held, network.largest_norm(labelled), shares, draws, delta, doubts)
        bounds.append(risk.with_status(risk.margin_row(*error_rate), doubts, assumptions))
    L = 1 + max(attention.layer or 0 for attention in network.attentions)
    setting = {"L": L, "N": N, "n": n, "B_x": B_x, "delta": delta, "eps": risk.ENTROPY_SCALE}
    done = Audit(
        model=network.name,
        family=network.family,
        setting=network.settings | setting | ({"start": start_name} if started else {}),
        check=checked,
        sample=sample,
        matrices=rows.matrix_table(held.measured, moved),
        heads=heads,
        bounds=bounds,
        assumptions=assumptions,
        used=sorted(network.used),
        unused=[{"tensor": name, "reason": reason} for name, reason in network.unused.items()],
        notes=notes + _notes(network, tokens, int(heads["m_h"].max())),
        architecture=net,
    )
    return done if out is None else write_folder(done, Path(out))


def _check(network: Network, batches: list[Examples], N: int | None, check: bool | None) -> dict[str, Any]:
    if isinstance(network.real, str) and not check:
        return {"error": None, "skipped": network.real}
    if not ((batches or network.module is not None) if check is None else check):
        return {"error": None, "skipped": "it loads the whole model; --check, or check=True, runs it"}
    return {"error": check_forward(network, batches, N), "skipped": None}


def _input_radius(network: Network, batches: list[Examples], given: float | None) -> tuple[float, list[str]]:
    """B_x, and why it is doubtful."""
    if network.vocabulary:
        if given is not None:
            raise InputError("B_x is for vectors and images: token ids are one-hot, so their norm is 1")
        return 1.0, []
    seen = network.largest_norm(batches)
    if given is not None:
        if seen > given * (1 + 1e-6):
            raise InputError(f"B_x = {given:g}, but a sample input has norm {seen:.6g}")
        return float(given), []
    if seen:
        return seen, ["B_x was not given, and was read from the sample"]
    width = (network.shape[1] or 1) if network.patches is None else network.patches.shape[1]
    return math.sqrt(width), [f"B_x was not given, and √{width} assumes input entries of size at most 1"]


def _notes(network: Network, tokens: int, m_h: int) -> list[str]:
    notes = []
    if any(attention.turns for attention in network.attentions):
        notes.append(
            "Rotary positions give a head a different bilinear form at each distance. Q_h is the one at "
            "distance 0. The POD under a sample is that of the rotated queries and keys, so of tokens with "
            "their positions: a kernel cut to m modes is in general not a rotary head of dimension m."
        )
    if 0 < tokens < _TOKENS_PER_DIMENSION * m_h:
        notes.append(
            f"{tokens} sample tokens are few for heads of dimension {m_h}. The spectra are fitted to these "
            f"same tokens, so they understate what a head needs: give {_TOKENS_PER_DIMENSION * m_h} or more."
        )
    return notes


def _progress(title: str, steps: list[Step]) -> Iterable[Step]:
    console = Console(stderr=True, force_jupyter=False)
    return track(steps, title, console=console, transient=True) if console.is_interactive else steps
