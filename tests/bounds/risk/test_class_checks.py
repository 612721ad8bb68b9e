"""What a risk bound notices about its class: several outputs, outputs past D, and a doubtful reading."""

import pytest

import bounds
from bounds import Architecture, Linear, Projection, risk
from bounds.symbols import d

SQUARED = {"sigma": 0.5, "D": 2, "train_excess": 0}
SCALAR_THEOREMS = {
    "offset": lambda entropy: bounds.excess_risk(entropy, **SQUARED),
    "best": lambda entropy: bounds.excess_risk(entropy, method="best", **SQUARED),
    "logistic": lambda entropy: bounds.excess_risk(entropy, loss="logistic", B_f=1, train_excess=0),
    "slow": lambda entropy: bounds.slow_excess_risk(entropy, B_f=1, kappa=1, train_excess=0),
    "gap": lambda entropy: bounds.train_test_gap(entropy, B_f=1, kappa=1, b=1, delta=0.05),
    "complexity": lambda entropy: bounds.offset_complexity(entropy, B_f=1, offset=1),
    "certificate": lambda entropy: risk.excess_certificate(
        entropy, sigma=0.5, D=2, noise_level=0.5, sample_excess=0, delta=0.05
    ),
}


def entropy_of(*blocks, **options):
    return Architecture(blocks, B_x=1, **options).entropy("ball")


@pytest.mark.parametrize("theorem", SCALAR_THEOREMS.values(), ids=SCALAR_THEOREMS)
def test_a_scalar_theorem_guarantees_only_a_trusted_class_with_one_output(theorem):
    assert theorem(entropy_of(Linear(16, 1, norm=1))).guarantees
    assert "the class has 10" in theorem(entropy_of(Linear(16, 10, norm=1))).indication
    doubted = theorem(entropy_of(Linear(16, 1, norm=1), indication=["no forward check"]))
    assert doubted.indication == "no forward check" and not doubted.guarantees


def test_the_margin_bound_takes_ten_outputs_and_keeps_a_doubt():
    assert bounds.margin_bound(entropy_of(Linear(16, 10, norm=1))).guarantees
    assert bounds.margin_bound(entropy_of(Linear(16, 10, norm=1), indication="why")).indication == "why"


def test_a_symbolic_number_of_outputs_counts_once_it_is_given():
    entropy = entropy_of(Linear(16, d, norm=1))
    assert bounds.excess_risk(entropy.given(d=1)).guarantees
    assert not bounds.excess_risk(entropy.given(d=10)).guarantees
    assert not bounds.excess_risk(entropy).guarantees


@pytest.mark.parametrize("method", ["offset", "best"])
def test_a_D_below_twice_the_output_radius_is_no_guarantee(method):
    def voided(*blocks, D):
        return bounds.excess_risk(entropy_of(*blocks), method=method, **SQUARED | {"D": D})(n=1e6).indication

    unclipped = Linear(16, 1, norm=2)
    assert voided(unclipped, D=3.9)
    assert not voided(unclipped, D=4) and not voided(unclipped, Projection(1), D=2)


def test_a_B_f_below_the_output_radius_is_no_guarantee():
    bound = bounds.offset_complexity(entropy_of(Linear(16, 1, norm=2)), offset=1, n=1e6)
    assert bound(B_f=1).indication and not bound(B_f=2).indication
    logits = bounds.excess_risk(
        entropy_of(Linear(16, 3, norm=2)), loss="cross-entropy", classes=3, train_excess=0
    )
    assert logits(n=1e6, B_f=1).indication and not logits(n=1e6, B_f=2).indication


def test_the_gap_of_a_bounded_loss_needs_no_small_outputs():
    gap = bounds.train_test_gap(entropy_of(Linear(16, 1, norm=9)), kappa=1, b=1, delta=0.05, n=1e6)
    assert gap(B_f=0.4).indication and not gap(B_f=0.5).indication
