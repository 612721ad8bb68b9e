"""The fast rate for cross-entropy, and the bound along one series."""

import itertools

import mpmath
import numpy as np
import pytest
import sympy
from scipy.special import log_softmax, rel_entr, softmax
from scipy.stats import binom, norm

import bounds
from bounds import Architecture, Linear
from bounds.risk import occam, sequential
from bounds.symbols import eps

PARAMETRIC = 1000 * sympy.log(1 + 10 / eps)
LOGITS = {"loss": "cross-entropy", "classes": 10, "B_f": 5}


def test_the_fast_rate_at_its_best_scale():
    result = bounds.excess_risk(PARAMETRIC, **LOGITS)(n=[1e6, 1e8, 1e6], train_excess=[0, 0, 0.01])
    assert result.value == pytest.approx([0.240143, 0.00344897, 0.353879], rel=2e-6)
    assert result.terms["hellinger"] == pytest.approx(result.value / (2 + np.log(10) + 5 * np.sqrt(2)))


def test_training_contexts_count_tokens_and_fresh_ones_sequences():
    def at(contexts):
        return bounds.excess_risk(PARAMETRIC, contexts=contexts, **LOGITS)(n=1e6, N=128, train_excess=0).value

    assert [at("training"), at("fresh")] == pytest.approx([0.00273837, 0.240143], rel=2e-6)


def test_the_fast_rate_checks_its_class():
    def entropy(outputs, cover="ball"):
        return Architecture([Linear(16, outputs, norm=5, B_21=9)], B_x=1).entropy(cover)

    assert bounds.excess_risk(entropy(10), **LOGITS).guarantees
    assert bounds.excess_risk(entropy(1), **LOGITS | {"classes": 2}).guarantees
    with pytest.raises(bounds.AssumptionError, match="a logit for each class"):
        bounds.excess_risk(entropy(1), **LOGITS)
    with pytest.raises(bounds.AssumptionError, match="fixed before the sample"):
        bounds.excess_risk(entropy(10, "l21"), **LOGITS)
    with pytest.raises(bounds.InputError, match="kind of contexts"):
        bounds.excess_risk(entropy(10), contexts="train", **LOGITS)
    with pytest.raises(bounds.AssumptionError, match="is for cross-entropy"):
        bounds.excess_risk(entropy(1), contexts="training")


@pytest.mark.parametrize("contexts", ["fresh", "training"])
def test_a_search_over_small_classes_does_not_beat_the_fast_rate(contexts):
    """Exact means over all texts of 10 bits, for the estimator that gains most over the bound on each.

    A model is a table of logits, by the previous bit. With fresh contexts only its first row is used.
    """
    tokens, rng = 10, np.random.default_rng(0)
    texts = np.array(list(itertools.product([0, 1], repeat=tokens)))
    before = np.pad(texts, ((0, 0), (1, 0)))[:, :-1] * (contexts == "training")
    rate = bounds.excess_risk(
        sympy.log(sympy.Symbol("models", positive=True)), loss="cross-entropy", contexts=contexts, classes=2
    )

    def closeness(point):
        truth, members = softmax(point[0], axis=-1), log_softmax(point[1:], axis=-1)
        chances = truth[before, texts]
        kl = rel_entr(truth, np.exp(members)).sum(-1)[:, before].mean(-1)
        training = (np.log(chances) - members[:, before, texts]).mean(-1)
        B_f = np.linalg.norm(point[1:], axis=-1).max()
        at_zero, at_one = rate(models=len(members), n=tokens, N=1, B_f=B_f, train_excess=[0, 1]).value
        return (kl - (at_one - at_zero) * training).max(0) @ chances.prod(1) / at_zero

    closest = 0
    for models in (2, 4, 8):
        point = 2 * rng.normal(size=(1 + models, 2, 2))
        best = closeness(point)
        for _ in range(25):
            other = point + rng.normal(size=point.shape)
            if (found := closeness(other)) > best:
                point, best = other, found
        closest = max(closest, best)
    assert 0.1 < closest <= 1


@pytest.mark.parametrize(
    ("loss", "n", "bits", "delta", "b", "value"),
    [
        (2, 5e4, 0, 0.05, 12, 2.07485),
        (3.5, 1e6, 0, 0.01, 18, 3.52945),
        (0, 1000, 0, 0.05, 1, 0.00684571),
        (2, 1e7, 1e5, 0.05, 12, 2.56817),
        (1, 10, 0, 0.05, 1, 1),
    ],
)
def test_the_sequential_bound_agrees_with_mpmath(loss, n, bits, delta, b, value):
    budget = (bits * mpmath.log(2) + mpmath.log(48 / delta)) / n
    tilts = [mpmath.mpf(2) ** (3 - j / 2) for j in range(48)]
    exact = b * min(1, *(mpmath.expm1(-t * loss / b - budget) / mpmath.expm1(-t) for t in tilts))
    setting = {"train_loss": loss, "n": n, "bits": bits, "delta": delta, "b": b}
    assert sequential(**setting).value == pytest.approx(float(exact), rel=1e-11)
    assert float(exact) == pytest.approx(value, rel=3e-6)
    assert sequential(**setting).value >= occam(**setting).value


def sticky_chain(rng, draws, steps, flip=0.01):
    """Always predicting 0, which is wrong for long stretches."""
    states = (rng.random((draws, steps + 1)) < flip).cumsum(1) % 2
    return states[:, 1:], np.where(states[:, :-1], 1 - flip, flip)


def memoryless_chain(rng, draws, steps):
    return sticky_chain(rng, draws, steps, flip=0.5)


def autoregression(rng, draws, steps, memory=0.98):
    """A miss by more than 1 of the forecast 0.8·(the last value)."""
    series = np.zeros((draws, steps + 1))
    for step in range(steps):
        series[:, step + 1] = memory * series[:, step] + rng.normal(size=draws)
    bias = (memory - 0.8) * series[:, :-1]
    return np.abs(series[:, 1:] - 0.8 * series[:, :-1]) > 1, norm.sf(1 - bias) + norm.cdf(-1 - bias)


@pytest.mark.parametrize("process", [sticky_chain, memoryless_chain, autoregression])
def test_the_sequential_bound_fails_no_more_often_than_delta(process):
    draws, steps, delta = 1000, 500, 0.2
    losses, expected = process(np.random.default_rng(0), draws, steps)
    bound = sequential(train_loss=losses.mean(1), n=steps, bits=0, delta=delta, b=1).value
    assert (bound < expected.mean(1)).sum() <= binom.isf(0.001, draws, delta)
    assert (losses.mean(1) < expected.mean(1)).mean() > 0.3  # which the bare mean does
