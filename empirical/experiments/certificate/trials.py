"""The two tasks of the ``certificate`` experiment: train on a fixed sample, certify, then test.

Fresh data are drawn only after the certificate is complete, to measure what it bounds.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from bounds.risk import occam, occam_excess, occam_gaussian
from empirical.certificates.weight_code.code import decode, encode
from empirical.certificates.weight_code.search import search
from empirical.experiments.certificate.short_code_training import (
    Retriever,
    StoredPrompts,
    draw_prompts,
    train_sparse,
    with_fewer_units,
)
from empirical.experiments.retrieval.task import QSTR
from empirical.experiments.risk.least_squares import least_squares
from empirical.experiments.risk.model import ConstrainedTransformer
from empirical.experiments.risk.task import Sample, TeacherTask
from empirical.experiments.risk.transformer_class import TransformerClass
from empirical.training.streams import stream

_TEACHER_SEED = 1
_KEPT_UNITS = (2, 1)
_MOST_QUERIES = 64
_SEARCH_PROMPTS, _SEARCH_SEQUENCES = 32, 512
_PROMPTS_PER_BATCH = 16


def _coded(model: nn.Module, start: nn.Module | None, **searching: Any) -> tuple[nn.Module, int]:
    """The model that the best code found decodes to, and the code's length in bits."""
    recipes = search(model, start, **searching)
    code, bits = encode(list(recipes.values()), has_start=start is not None)
    return decode(code, start or model), bits


def teacher_trial(
    *,
    n: int,
    N: int,
    sigma: float,
    delta: float,
    seed: int,
    starts: int,
    evaluations: int,
    test_size: int,
    device: str,
) -> dict[str, Any]:
    """Least squares in the teacher's class, and the best certificate of it and of its pruned copies."""
    spec = TransformerClass()
    teacher = ConstrainedTransformer(spec, stream(_TEACHER_SEED, "teacher")).to(device)
    task = TeacherTask(teacher=teacher, d=spec.d, N=N, sigma=sigma, device=device)
    sample = task.sample(n, stream(seed, "train", n))
    # Every certificate pays for the training loss that it meets, so the fit need not be exact.
    student = least_squares(
        spec, sample.tokens, sample.labels, stream(seed, "student"), starts=starts, tolerance=1
    )
    guarantee = occam_excess.given(n=n, delta=delta, sigma=sigma, D=2 * spec.clip)

    def bound(sample_excess: float, bits: float) -> float:
        return float(guarantee(sample_excess=sample_excess, bits=bits))

    # The bound is linear in both, so two slopes rank the search's thousands of codes.
    per_loss, per_bit = bound(1, 1) - bound(0, 1), bound(0, 2) - bound(0, 1)
    some = sample.tokens[:_SEARCH_SEQUENCES]
    fitted = Sample(some, student(some).detach(), sample.labels[:_SEARCH_SEQUENCES])

    def certified(model: nn.Module) -> tuple[float, int, nn.Module]:
        # Near a least-squares fit, the loss grows by the squared distance from it, which a few points show.
        # The fit's own loss would move every code's score alike.
        decoded, bits = _coded(
            model,
            None,
            mean_loss=fitted.excess_risk,
            score=lambda loss, bits: per_loss * loss + per_bit * bits,
            evaluations=evaluations,
        )
        return bound(sample.train_excess(decoded), bits), bits, decoded

    # Taking the best costs nothing: the bound holds for every codeword at once.
    pruned = [with_fewer_units(student, sample, units=units) for units in _KEPT_UNITS]
    value, bits, decoded = min(map(certified, [student, *pruned]), key=lambda found: found[0])
    fresh = task.sample(test_size, stream(seed, "test"))
    return {
        "bound": value,
        "bits": bits,
        "measured": fresh.excess_risk(student),
        "decoded": fresh.excess_risk(decoded),
        "trivial": float(fresh.truth.var()),
        "sample_excess": sample.train_excess(student),
        "mean_noise": float((sample.labels - sample.truth).abs().mean()),
    }


def plan_clipping(*, n: int, N: int, d: int, queries: int, delta: float) -> tuple[float, float]:
    """The clip on predictions and the cap on the loss that would suit a typical well-trained model.

    They follow from the sizes alone and see no data, so they cost no bits.
    """
    clips = np.arange(1.0, 3.6, 0.125)[:, None]
    caps = (1 + clips) ** 2 * np.geomspace(1.001, 4, 60)
    labels = ndtri((np.arange(10_000) + 0.5) / 10_000)
    typical_loss = 0.01 + np.square(labels - labels.clip(-clips, clips)).mean(1, keepdims=True)
    typical = occam_gaussian(
        train_loss=typical_loss,
        bits=100 + 4 * d,
        n=n,
        delta=delta,
        b=caps,
        output_clip=clips,
        queries=queries,
        N=N,
    )
    row, column = np.unravel_index(np.argmin(typical.value), caps.shape)
    return float(clips[row, 0]), float(caps[row, column])


@torch.no_grad()
def _losses(model: nn.Module, prompts: StoredPrompts, clip: float, count: int | None = None) -> Tensor:
    """The mean squared error of the clipped output on each of the first ``count`` prompts."""
    parts = (part[:count].split(_PROMPTS_PER_BATCH) for part in prompts.inputs)
    outputs = torch.cat([model(*batch) for batch in zip(*parts, strict=True)])
    labels = prompts.labels[:count, : outputs.shape[1]]
    return (outputs.clamp(-clip, clip) - labels).double().square().mean(1)


def retrieval_trial(
    *,
    n: int,
    N: int,
    d: int,
    delta: float,
    seed: int,
    steps: int,
    evaluations: int,
    test_size: int,
    device: str,
    progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """The theory's Transformer on n prompts of 1STR, and a bound on its clipped output's squared risk."""
    task = QSTR(N=N, d=d, seeds=[seed], scaled_codes=True, device=device)
    queries = min(N, _MOST_QUERIES)
    clip, cap = plan_clipping(n=n, N=N, d=d, queries=queries, delta=delta)
    model = Retriever(task, queries=queries)
    start = copy.deepcopy(model)
    prompts = draw_prompts(task, n, "train")
    train_sparse(model, prompts, task.streams("batches", n)[0], steps=steps, progress=progress)
    if not all(weights.isfinite().all() for weights in model.parameters()):
        return {"diverged": True}

    guarantee = occam_gaussian.given(n=n, delta=delta, queries=queries, N=N, b=cap, output_clip=clip)

    def capped_loss(candidate: nn.Module, count: int | None = _SEARCH_PROMPTS) -> float:
        return min(cap, float(_losses(candidate, prompts, clip, count).nan_to_num(cap).clamp(max=cap).mean()))

    # What the guarantee adds for the cap is the same for every code.
    capped = occam.given(n=n, delta=delta, b=cap)

    def score(train_loss: float, bits: float) -> float:
        return float(capped(train_loss=train_loss, bits=bits))

    decoded, bits = _coded(model, start, mean_loss=capped_loss, score=score, evaluations=evaluations)
    train_loss = capped_loss(decoded, None)
    fresh = draw_prompts(task, max(2, test_size // queries), "test")
    return {
        "bound": float(guarantee(train_loss=train_loss, bits=bits)),
        "measured": float(_losses(model, fresh, np.inf).mean()),
        "decoded": float(_losses(decoded, fresh, clip).mean()),
        "trivial": 1.0,
        "train_loss": train_loss,
        "bits": bits,
        "b": cap,
        "output_clip": clip,
    }
