"""Token data as people hold them, and the usual mistakes with them, through each public call."""

import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn import functional as F

import empirical
from bounds import InputError

generator = torch.Generator().manual_seed(0)
IDS = torch.randint(1, 9, (100, 7), generator=generator)
PADDED = IDS * (torch.arange(7) < torch.randint(3, 8, (100, 1), generator=generator))
QUIET = {"progress": False}


class Decoder(nn.Module):
    def __init__(self, causal=True):
        super().__init__()
        self.causal, self.embed, self.head = causal, nn.Embedding(9, 4), nn.Linear(4, 9)

    def forward(self, ids, mask=None):
        x = self.embed(ids)[:, None]
        return self.head(F.scaled_dot_product_attention(x, x, x, is_causal=self.causal)[:, 0])


CALLS = {
    "certify_held_out": lambda make, data, out: empirical.certify_held_out(make(), data, "zero-one"),
    "certify": lambda make, data, out: empirical.certify(make(), data, "clipped-cross-entropy", b=5),
    "pick_to_learn": lambda make, data, out: empirical.pick_to_learn(make, data),
    "predict_risk": lambda make, data, out: empirical.predict_risk(make(), data),
    "learning_curve": lambda make, data, out: empirical.learning_curve(make, data, n=[40], out=out),
    "predict_curve": lambda make, data, out: empirical.predict_curve(make, data, n=[40]),
    "estimate_alpha": lambda make, data, out: empirical.estimate_alpha(data, make_model=make),
}
LEFT = PADDED.flip(1)
MISTAKES = {
    "no causal mask": (lambda: Decoder(causal=False), (IDS[:, :-1], IDS[:, 1:]), "sees later tokens"),
    "no shift": (Decoder, (IDS, IDS), "not shifted"),
    "a padding id": (Decoder, (PADDED[:, :-1], PADDED[:, 1:]), "ids marks padding"),
    "on the left": (Decoder, (LEFT[:, :-1], LEFT[:, 1:]), "ids marks padding"),
    "a mask": (Decoder, ((IDS, PADDED > 0), PADDED.clamp(max=2)), "mask marks padding"),
    "a column too many": (Decoder, {"ids": IDS, "idx": IDS[:, 0], "labels": IDS % 2}, "argument 'idx'"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("call", CALLS)
def test_a_mistake_gets_one_line(call, mistake, tmp_path):
    make, data, cause = MISTAKES[mistake]
    with pytest.raises(InputError, match=cause):
        CALLS[call](make, data, tmp_path)


@pytest.mark.parametrize("call", ["learning_curve", "predict_curve", "estimate_alpha"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_curve_is_not_measured_on_overlapping_windows(call, shuffle, tmp_path):
    rows = IDS.flatten().unfold(0, 17, 2)
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))] if shuffle else rows
    with pytest.raises(InputError, match=r"overlapping windows.*cut them without overlap"):
        CALLS[call](Decoder, (rows[:, :-1], rows[:, 1:]), tmp_path)


def test_the_default_model_of_alpha_is_not_shown_its_next_tokens():
    with pytest.raises(InputError, match="default model sees every token"):
        empirical.estimate_alpha(IDS[:, :-1], IDS[:, 1:], tokens=True, classes=True)


def test_alpha_refuses_a_model_that_attends_across_its_batch():
    def make_model(m_h):
        return nn.Sequential(nn.Embedding(9, m_h), nn.TransformerEncoderLayer(m_h, 1, 4), nn.Linear(m_h, 2))

    with pytest.raises(InputError, match="batch_first"):
        empirical.estimate_alpha(IDS, IDS % 2, make_model=make_model, m_h=[2, 4], steps=1, rate=0.1)


@pytest.mark.parametrize("inputs", [PADDED, (PADDED.clamp(min=1), PADDED == 0)], ids=["an id", "a mask"])
def test_padding_is_left_out_without_targets_as_it_is_with_them(inputs):
    torch.manual_seed(0)
    model, labelled = Decoder(), (inputs, (IDS % 3).masked_fill(PADDED == 0, -100))
    without, right = (empirical.head_ranks(model, data, **QUIET).curve for data in (inputs, labelled))
    assert without.to_numpy() == pytest.approx(right.to_numpy())
    without, right = (empirical.predict_risk(model, data).spectrum for data in (inputs, labelled))
    assert without == pytest.approx(right)


def test_ids_stored_in_sixteen_bits():
    model, stored = Decoder(), IDS.numpy().astype("uint16")
    found = empirical.certify_held_out(model, (stored[:, :-1], stored[:, 1:]), **QUIET)
    assert found.held_out_loss == pytest.approx((model(IDS[:, :-1]).argmax(2) != IDS[:, 1:]).double().mean())


def test_an_encoder_decoder_gets_its_own_loss_from_labels_alone():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    model = hf.T5ForConditionalGeneration(hf.T5Config(vocab_size=9, decoder_start_token_id=0, **sizes)).eval()
    data = {"input_ids": IDS[:, :4].contiguous(), "labels": IDS[:, 4:].contiguous()}
    found = empirical.certify_held_out(model, data, "clipped-cross-entropy", b=99, independent=True, **QUIET)
    assert found.held_out_loss == pytest.approx(model(**data).loss.item(), rel=1e-5)
