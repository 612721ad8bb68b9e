"""Token ids, classes, padding, and estimates that are stored."""

import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax
from sklearn.metrics import log_loss
from torch import nn

import empirical
from bounds import InputError

RANDOM = np.random.default_rng(0)
IDS, VECTORS, Y = (
    RANDOM.integers(6, size=(80, 5)),
    RANDOM.normal(size=(80, 5, 2)),
    RANDOM.normal(size=(80, 5)),
)
LENGTHS = RANDOM.integers(2, 6, size=80)
MASK = np.arange(5) < LENGTHS[:, None]
QUICK = {"m_h": [1, 2], "m_FF": 12, "seeds": 1, "steps": 3, "batch": 16, "progress": False}


def errors(X, y, **options):
    return empirical.estimate_alpha(X, y, **QUICK | options).table.iloc[:, 3:].to_numpy()


def under_the_mask(values, filling):
    return np.where(MASK if values.ndim == 2 else MASK[..., None], values, filling)


@pytest.mark.parametrize(("X", "filling", "tokens"), [(IDS, -100, True), (VECTORS, np.nan, False)])
def test_every_way_to_give_unequal_lengths_is_the_same_whatever_lies_under_the_mask(X, filling, tokens):
    expected = errors(X, Y, mask=MASK, tokens=tokens)
    hidden = ~under_the_mask(np.ones(X.shape, bool), False)
    ragged = [[row[:length] for row, length in zip(values, LENGTHS, strict=True)] for values in (X, Y)]
    for arrays, mask in [
        ((under_the_mask(X, filling), under_the_mask(Y, np.inf)), torch.tensor(MASK).long()),
        ((np.ma.array(X, mask=hidden), Y), None),
        (ragged, None),
    ]:
        np.testing.assert_array_equal(errors(*arrays, mask=mask, tokens=tokens), expected)
    assert not np.allclose(errors(X, Y, tokens=tokens), expected)


def test_a_label_for_a_sequence_is_read_at_its_last_real_token():
    left = np.stack([np.roll(row, 5 - length) for row, length in zip(IDS, LENGTHS, strict=True)])
    same = {"tokens": True, "positions": False, "steps": 20}
    np.testing.assert_allclose(
        errors(left, Y[:, 0], mask=MASK[:, ::-1], **same), errors(IDS, Y[:, 0], mask=MASK, **same), rtol=1e-3
    )


def test_ids_are_names_and_not_sizes():
    np.testing.assert_array_equal(errors(IDS**9, Y, tokens=True), errors(IDS, Y, tokens=True))


@pytest.mark.parametrize(("X", "y", "advice"), [(IDS, Y, "tokens=True"), (VECTORS, IDS, "classes=True")])
def test_integers_that_are_read_as_numbers_get_a_warning(X, y, advice):
    with pytest.warns(UserWarning, match=advice):
        assert any(advice in warning for warning in empirical.estimate_alpha(X, y, **QUICK).warnings)


class Fixed(nn.Module):
    """Gives the same three logits everywhere, and cannot learn."""

    LOGITS = (0.5, -1.0, 2.0)

    def __init__(self, m_h):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(()))

    def forward(self, tokens, mask):
        return (torch.tensor(self.LOGITS) + 0 * self.unused).expand(*mask.shape, 3)


@pytest.mark.parametrize("soft", [False, True])
def test_the_class_error_is_the_cross_entropy_less_the_labels_entropy_over_real_tokens(soft):
    guess, same_length = softmax(Fixed.LOGITS), np.tile(np.arange(5) < 3, (80, 1))
    labels = softmax(RANDOM.normal(size=(80, 5, 3)), axis=2) if soft else IDS % 3
    real = labels[same_length]
    expected = rel_entr(real, guess).sum(1).mean() if soft else log_loss(real, [guess] * len(real))
    seen, unseen = errors(VECTORS, labels, mask=same_length, classes=True, make_model=Fixed)[0]
    assert 0.8 * seen + 0.2 * unseen == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("labels", [IDS[:, -1] % 2, np.eye(2)[IDS[:, -1] % 2], IDS % 2])
def test_classes_of_ids_are_learnt_for_each_sequence_or_position(labels):
    X = np.stack([IDS[:, -1]] * 5, 1)
    labels = X % 2 if labels.shape == X.shape else labels
    assert errors(X, labels, tokens=True, classes=True, steps=40, rate=0.05).max() < 0.1 * np.log(2)


def test_a_stored_estimate_is_the_same_and_trains_only_what_is_missing(tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "runs").rglob("*.json")}

    np.testing.assert_allclose(errors(VECTORS, Y, out=tmp_path, jobs=1), errors(VECTORS, Y), rtol=1e-6)
    first = written()
    errors(VECTORS, Y, out=tmp_path, jobs=1, seeds=2)
    assert len(first) == 4 and len(written()) == 8 and first.items() <= written().items()
    np.testing.assert_allclose(
        errors(VECTORS, -2 * Y, out=tmp_path, jobs=1), errors(VECTORS, -2 * Y), rtol=1e-6
    )
    assert len(empirical.report(tmp_path).table) == 4


@pytest.mark.verify
def test_workers_give_what_this_process_does():
    np.testing.assert_allclose(errors(IDS, Y, tokens=True, jobs=2), errors(IDS, Y, tokens=True), rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"X": IDS - 1, "tokens": True}, "negative token id -1: if that is padding, mask it"),
        ({"X": Y**2, "tokens": True}, "token id must be a whole number"),
        ({"tokens": True}, r"token ids must have shape \(sequences, N\)"),
        ({"mask": MASK & (np.arange(80) != 7)[:, None]}, "sequence 7 is all padding"),
        (
            {"X": [Y[0], Y[1, :3]] * 40, "y": [Y[0, :3], Y[1]] * 40},
            "sequence 0 and its labels differ in length",
        ),
        ({"y": [Y[0, :3], Y[1, :2]] * 40}, "the labels have unequal lengths"),
        ({"mask": MASK[:, :4]}, r"mask must have shape \(80, 5\)"),
        ({"mask": IDS}, "mask must be true or 1"),
        ({"X": np.ma.masked_less(VECTORS, 0)}, "lacks some coordinates"),
        ({"y": IDS - 1, "classes": True}, "negative class label"),
        ({"y": VECTORS**2, "classes": True}, "must add up to 1"),
        ({"mask": MASK, "make_model": lambda m_h: nn.Linear(2, 1)}, "must take the keyword mask"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        empirical.estimate_alpha(**{"X": VECTORS, "y": Y, **QUICK, **changes})
