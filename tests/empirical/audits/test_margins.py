"""The margin bound in the audit of a classifier."""

import math

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import rel_entr
from torch import nn

import empirical
from bounds import InputError
from empirical.audits.margins import margin_guarantee
from tests.empirical.audits.recorded import modules
from tests.empirical.audits.recorded.modules import Rows, built


def test_the_bound_of_a_linear_classifier_worked_by_hand():
    model = nn.Linear(3, 2, bias=False)
    model.weight.data = torch.tensor([[-1.0, 0, 0], [1, 0, 0]])
    x = torch.rand(4000, 3, generator=torch.Generator().manual_seed(0)) - 0.5
    y = (x[:, 0] + 0.1 * x[:, 1] > 0).long()
    found = margin_guarantee(model, (x, y), 0.05)

    # Rounded up to 2^(j − 10): the inputs' radius to 1; the spectral, entrywise and row norms to 2.
    cost = sum(math.log((j + 1) * (j + 2)) for j in (10, 11, 11, 11)) + math.log(32 / 0.05)
    margins = (2 * x[:, 0] * (2 * y - 1)).numpy()

    def bound(gamma):
        share, budget = np.mean(margins <= gamma), (6 * math.log(1 + 4 * 8**0.5 / gamma) + cost) / 4000
        return brentq(lambda r: rel_entr(share, r) + rel_entr(1 - share, 1 - r) - budget, share, 1 - 1e-12)

    assert found.bound(n=4000).value == pytest.approx(min(bound(2.0**k) for k in range(-20, 0)), rel=1e-6)
    assert found.training_error == np.mean(margins <= 0)
    assert found.bound.indication is None
    # The true error is the chance that the second coordinate flips the sign, 0.025.
    assert 0.025 < found.bound(n=4000).value < 0.1


def test_an_audit_with_data_measures_the_real_margins_and_needs_no_input_radius():
    model, x = built(Rows, examples=60)
    logits = model.eval()(x).detach()
    y = torch.cat([logits.argmax(1)[:45], logits.argmin(1)[45:]])
    done = empirical.audit(model, data=torch.utils.data.TensorDataset(x, y))
    *others, row = done.bounds
    assert (row["quantity"], row["status"], row["vacuous"], row["n"]) == ("error rate", "guarantee", True, 60)
    lead = logits.topk(2).values.diff().abs()[:45]
    assert row["training_error"] == 0.25
    assert row["margin_error"] == pytest.approx(0.25 + float((lead <= row["margin"]).sum()) / 60)
    assert row["log10_n_not_vacuous"] > 4
    assert row["log10_n_for_a_tenth"] is None
    assert {other["status"] for other in others} == {"indication"}
    assert (done.setting["H"], list(done.matrices.query("layer == 1")["role"])) == (
        2,
        [*"qkvo", "up", "down"],
    )
    assert "25.0% of the 60 training examples" in " ".join(str(done).split())


def test_one_output_takes_either_coding_of_two_classes():
    model, x = built(modules.Gated, examples=20)
    y = torch.arange(20) % 2
    wrong = float(((model.eval()(x)[:, 0] > 0.5) != y).double().mean())
    for labels in y, 2.0 * y - 1:
        assert margin_guarantee(model, (x, labels), 0.05).training_error == wrong


@pytest.mark.parametrize(
    ("kind", "labels", "words"),
    [
        (Rows, [0, 1, 2, 3], "classes 0 to 2, but one is 3"),
        (Rows, [0, 1, 2, -100], "is masked or -100"),
        (Rows, [0, 1, 2, 0.5], "one is 0.5"),
        (Rows, [0, 1, 2], "4 inputs and 3 targets"),
        (Rows, [[0, 1]] * 4, "one label for each"),
        (modules.Shared, [0, 1, 2, 3], "at every position"),
    ],
)
def test_data_that_are_not_a_classifiers_are_refused(kind, labels, words):
    model, x = built(kind, examples=4)
    with pytest.raises(InputError, match=words):
        empirical.audit(model, data=(x, torch.tensor(labels)))
