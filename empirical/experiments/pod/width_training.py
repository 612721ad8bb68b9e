"""Least squares for one attention head of dimension m_h, on the POD target's own features.

The logits are φ(u_N)ᵀ A ψ(u_s), and A has rank at most m_h and spectral norm at most 2C. That is the class of
``bounds.approximation.pod_total``, and every iterate lies in it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from empirical.experiments.pod.task import PodTarget
from empirical.sweeps.job import Job, Metrics, Run
from empirical.training.streams import stream

MOST_STEPS = 20
_SMALLEST_STEP = 1e-3
# Fitting one parameter lowers the summed loss by σ². Training stops when a few steps gain less than that.
_PATIENCE = 3


@dataclass(frozen=True)
class Sample:
    """Features of the last token (K, n) and of every token (K, N, n), values (N, n), and f* (n,).

    Sequences run along the last axis, because sums and softmaxes over a short last axis are slow.
    """

    queries: Tensor
    keys: Tensor
    values: Tensor
    truth: Tensor

    @classmethod
    def draw(cls, target: PodTarget, n: int, N: int, generator: torch.Generator, device: str) -> "Sample":
        tokens, labels = (x.to(device) for x in target.sample(n, N, generator))
        u, values = tokens.permute(2, 1, 0).contiguous()
        modes = torch.arange(1, len(target.coefficients) + 1, device=device)
        angles = math.pi * modes[:, None, None] * u
        queries = math.sqrt(2) * angles[:, -1].sin()
        return cls(queries, angles.cos_().mul_(math.sqrt(2)), values, labels[:, -1])

    def attend(self, A: Tensor) -> Tensor:
        """The outputs (n,) of the head with this matrix."""
        logits = torch.zeros_like(self.values)
        for query, keys in zip(A.T @ self.queries, self.keys, strict=True):
            logits.addcmul_(query, keys)
        return (logits.softmax(0) * self.values).sum(0)

    def error(self, A: Tensor, labels: Tensor) -> Tensor:
        return (self.attend(A) - labels).double().square().mean()


def project(A: Tensor, rank: int, norm: float) -> Tensor:
    """The nearest matrix of at most this rank and spectral norm."""
    U, singular, Vh = torch.linalg.svd(A)
    return (U[:, :rank] * singular[:rank].clamp(max=norm)) @ Vh[:rank]


@torch.enable_grad()
def fit(sample: Sample, labels: Tensor, *, rank: int, norm: float, sigma: float) -> Tensor:
    """Projected gradient descent from zero, with Barzilai–Borwein steps that halve until the loss falls."""
    K, N, n = sample.keys.shape
    A = sample.keys.new_zeros(K, K, requires_grad=True)
    step = N**2 / (N - 1)  # the inverse of the mean curvature of half the loss, at zero
    loss = sample.error(A, labels)
    losses, (gradient,) = [loss.item()], torch.autograd.grad(loss / 2, A)
    A = A.detach()
    for _ in range(MOST_STEPS):
        while True:
            moved = project(A - step * gradient, rank, norm).requires_grad_()
            loss = sample.error(moved, labels)
            if loss < losses[-1]:
                break
            step /= 2
            if step < _SMALLEST_STEP:
                return A
        losses.append(loss.item())
        move, A, previous = moved.detach() - A, moved.detach(), gradient
        if len(losses) > _PATIENCE and n * (losses[-1 - _PATIENCE] - losses[-1]) < sigma**2:
            break
        (gradient,) = torch.autograd.grad(loss / 2, moved)
        curvature = float((move * (gradient - previous)).sum())
        if curvature > 0:
            step = float(move.square().sum()) / curvature
    return A


@torch.no_grad()
def train(runs: list[Run], job: Job) -> list[Metrics]:
    """Fit each run's width. The runs of a batch differ in nothing else, so they share their data."""
    shared = runs[0]
    seed, n, N, sigma = (shared[key] for key in ("seed", "n", "N", "sigma"))
    target = PodTarget(alpha=shared["alpha"], C=shared["C"], rank=shared["target_rank"], seed=seed)
    sample = Sample.draw(target, n, N, stream(seed, "train", n), job.device)
    test = Sample.draw(target, shared["test_sequences"], N, stream(seed, "test"), job.device)
    labels = sample.truth + sigma * torch.randn(n, generator=stream(seed, "noise", n)).to(job.device)
    kernel, norm = torch.diag(target.coefficients).float().to(job.device), 2 * shared["C"]
    measured = []
    for done, run in enumerate(runs, start=1):
        A = fit(sample, labels, rank=run["m_h"], norm=norm, sigma=sigma)
        truncated = project(kernel, run["m_h"], norm)
        measured.append(
            {
                "excess_risk": float(test.error(A, test.truth)),
                "optimisation_error": float(sample.error(A, labels) - sample.error(truncated, labels)),
            }
        )
        job.progress(done / len(runs))
    return measured
