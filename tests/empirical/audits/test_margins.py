"""The margin bound in the audit of a classifier."""

import math

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import rel_entr
from torch import nn

import empirical
from bounds import InputError, excess_risk
from empirical.audits.class_bound import class_bound, class_size
from empirical.audits.margins import MARGINS, small_margins
from empirical.audits.opening import open_model
from empirical.inputs.reading import read_examples
from tests.empirical.audits.hugging_face import IDS, save, tiny
from tests.empirical.audits.recorded import modules
from tests.empirical.audits.recorded.modules import Rows, built


def test_the_bound_of_a_linear_classifier_worked_by_hand():
    model = nn.Linear(3, 2, bias=False)
    model.weight.data = torch.tensor([[-1.0, 0, 0], [1, 0, 0]])
    x = torch.rand(4000, 3, generator=torch.Generator().manual_seed(0)) - 0.5
    y = (x[:, 0] + 0.1 * x[:, 1] > 0).long()
    found = class_bound(model, read_examples((x, y)), loss="zero-one", delta=0.05)

    # Rounded up to 2^(j − 10): the inputs' radius to 1; the spectral, entrywise and row norms to 2.
    cost = sum(math.log((j + 1) * (j + 2)) for j in (10, 11, 11, 11)) + math.log(32 / 0.05)
    margins = (2 * x[:, 0] * (2 * y - 1)).numpy()

    def bound(gamma):
        share, budget = np.mean(margins <= gamma), (6 * math.log(1 + 4 * 8**0.5 / gamma) + cost) / 4000
        return brentq(lambda r: rel_entr(share, r) + rel_entr(1 - share, 1 - r) - budget, share, 1 - 1e-12)

    assert found(n=4000).value == pytest.approx(min(bound(2.0**k) for k in range(-20, 0)), rel=1e-6)
    assert found.indication is None
    # The true error is the chance that the second coordinate flips the sign, 0.025.
    assert 0.025 < found(n=4000).value < 0.1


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
        assert empirical.audit(model, data=(x, labels)).bounds[-1]["training_error"] == wrong


@pytest.mark.parametrize(
    ("kind", "labels", "words"),
    [
        (Rows, [0, 1, 2, 3], "classes from 0 to 2, but one is 3"),
        (Rows, [0, 1, 2, -100], "is masked or -100"),
        (Rows, [0, 1, 2, 0.5], "one is 0.5"),
        (Rows, [0, 1, 2], "4 inputs and 3 targets"),
        (Rows, [[0, 1]] * 4, "do not fit targets"),
        (Rows, [[0, 1, 0]] * 4, "pass class indices"),
        (modules.Shared, [0, 1, 2, 3], "at every position"),
    ],
)
def test_data_that_are_not_a_classifiers_are_refused(kind, labels, words):
    model, x = built(kind, examples=4)
    with pytest.raises(InputError, match=words):
        empirical.audit(model, data=(x, torch.tensor(labels)))


def test_labels_at_each_position_count_each_example_once():
    model, ids = built(modules.Shared, examples=12)
    logits = model.eval()(ids)[0].detach()
    labels = logits.argmax(2)
    labels[:3, 0], labels[:3, 2:] = logits.argmin(2)[:3, 0], -100
    *_, excess, _, _, _, row = empirical.audit(model, data=(ids, labels), independent=True).bounds
    # Three examples have one wrong label of two.
    assert (row["training_error"], row["n"], row["status"]) == (pytest.approx(1.5 / 12), 12, "guarantee")
    entropy, B_f, classes = class_size(model, read_examples((ids, labels)))
    rate = excess_risk(entropy, loss="cross-entropy", classes=classes, B_f=B_f, train_excess=0)
    assert (excess["loss"], excess["value"]) == ("cross-entropy", pytest.approx(rate(n=12).value))
    assert logits.norm(dim=2).max() < B_f


def test_class_probabilities_count_by_their_weight():
    model, x = built(Rows, examples=10)
    top = nn.functional.one_hot(model.eval()(x).argmax(1), 3)
    done = empirical.audit(model, data=(x, 0.1 + 0.7 * top))
    assert done.bounds[-1]["training_error"] == pytest.approx(0.2)


def test_copies_count_once_and_windows_are_refused():
    model, x = built(Rows, examples=4)
    data = x.repeat(50, 1, 1), model.eval()(x).argmax(1).repeat(50)
    done = empirical.audit(model, data=data)
    assert (done.bounds[-1]["n"], done.setting["n"], "4 distinct" in done.notes[0]) == (4, 4, True)
    windows = torch.randn(400, 5, generator=torch.Generator().manual_seed(0)).unfold(0, 6, 1).mT
    with pytest.raises(InputError, match="overlapping windows"):
        empirical.audit(model, data=(windows, torch.arange(395) % 3))


def test_the_rebuilt_model_must_agree_on_every_example():
    model, x = built(Rows, examples=300)
    # It acts on batches alone, and the probes are one or two examples.
    model.head.register_forward_hook(lambda _, __, out: out.flip(1) if len(out) > 2 else out)
    with pytest.raises(InputError, match="forward check failed"):
        class_bound(model, read_examples((x, torch.arange(300) % 3)), loss="zero-one", delta=0.05)


@pytest.mark.parametrize("name", ["GPT2ForSequenceClassification", "BertForSequenceClassification"])
def test_padding_on_either_side_and_token_types_reach_the_real_model(name, tmp_path):
    real = tiny(name, pad_token_id=0, num_labels=5)
    mask = torch.ones(9, 5, dtype=torch.long)
    mask[:4, :2], mask[6:, 3:] = 0, 0
    inputs = {"input_ids": IDS[:45].view(9, 5) * mask, "attention_mask": mask}
    if name.startswith("Bert"):
        inputs["token_type_ids"] = (torch.arange(5) > 2).long().expand(9, 5)
    logits = real(**inputs).logits.detach()
    for model in real, save(real, tmp_path):
        batch = read_examples((inputs, logits.argmax(1)))
        shares = small_margins(open_model(model, [batch]), [batch], checked=True)
        lead = -logits.topk(2).values.diff().numpy()
        assert (shares.numpy() == (lead <= np.r_[0, MARGINS])).all()


def test_a_lone_logit_takes_labels_that_are_true_or_false():
    model, x = built(modules.Gated, examples=8)
    batch = read_examples((x, model.eval()(x)[:, 0] > 0.5))
    assert not small_margins(open_model(model, [batch]), [batch], checked=True)[:, 0].any()


def test_a_model_that_torch_runs_otherwise_without_gradients_is_refused():
    class PoolsItsPadding(modules.Padded):
        def forward(self, ids):
            return self.head(self.stack(self.words(ids), src_key_padding_mask=ids == 0).mean(1))

    model, ids = PoolsItsPadding(), IDS[:24].view(4, 6) % 9 + 1
    ids[1:, 4:] = 0
    model.stack = nn.TransformerEncoder(model.layer, 1)
    with pytest.raises(InputError, match="enable_nested_tensor=False"):
        empirical.audit(model, data=(ids, torch.arange(4) % 3))
