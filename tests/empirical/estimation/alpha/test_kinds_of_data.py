"""Token ids, classes, padding, and estimates that are stored."""

import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax
from sklearn.metrics import log_loss
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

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
QUICK = {"m_h": [1, 2], "m_FF": 12, "seeds": 1, "steps": 3, "batch": 16, "rate": 0.005, "progress": False}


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


def test_a_label_for_a_sequence_is_read_at_real_tokens_on_whichever_side_the_padding_lies():
    left = np.stack([np.roll(row, 5 - length) for row, length in zip(IDS, LENGTHS, strict=True)])
    same = {"tokens": True, "independent": True, "positions": False, "steps": 20}
    np.testing.assert_allclose(
        errors(left, Y[:, 0], mask=MASK[:, ::-1], **same), errors(IDS, Y[:, 0], mask=MASK, **same), rtol=1e-3
    )


def test_ids_are_names_and_not_sizes():
    np.testing.assert_array_equal(errors(IDS**9, Y, tokens=True), errors(IDS, Y, tokens=True))


def test_a_mask_among_the_inputs_is_read_in_either_convention():
    expected = errors(VECTORS, Y[:, 0], mask=MASK)
    X, y, real = map(torch.tensor, (VECTORS, Y[:, 0], MASK))
    for data in [
        DataLoader(TensorDataset(X, ~real, y), batch_size=7, shuffle=True),
        ((X, real), y),
        {"attention_mask": real.long(), "inputs": X, "labels": y},
    ]:
        np.testing.assert_array_equal(errors(data, None), expected)


def test_copies_of_a_sequence_are_not_held_out():
    X, y = np.tile(VECTORS[:20], (20, 1, 1)), np.tile(Y[:20, 0], 20)
    options = {
        "make_model": lambda m_h: nn.Sequential(nn.Flatten(), nn.Linear(10, 99), nn.ReLU(), nn.Linear(99, 1))
    }
    assert errors(X, y, steps=150, **options)[:, 1].min() > 0.1  # the labels are noise of variance 1
    assert errors(X, y, steps=150, independent=True, **options)[-1, 1] < 0.01


def test_overlapping_windows_are_refused():
    windows = np.lib.stride_tricks.sliding_window_view(RANDOM.normal(size=200), 6)
    with pytest.raises(InputError, match="overlapping windows"):
        errors(windows[:, :-1], windows[:, -1])


@pytest.mark.parametrize(
    ("X", "y", "keyword"),
    [
        (IDS, Y, "tokens"),
        (IDS[..., None] * 1.0, Y, "tokens"),
        (VECTORS, IDS, "classes"),
        (VECTORS, (Y[:, 0] > 0) * 1.0, "classes"),
        (VECTORS, Y > 0, "classes"),
    ],
)
def test_whole_numbers_must_be_declared(X, y, keyword):
    with pytest.raises(InputError, match=f"{keyword}=True"):
        errors(X, y)
    assert np.isfinite(errors(X, y, **{keyword: False})).all()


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
    assert errors(
        X, labels, tokens=True, classes=True, independent=True, steps=60, rate=0.1
    ).max() < 0.1 * np.log(2)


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
        ({"X": (VECTORS, np.arange(5) < LENGTHS.clip(max=4)[:, None])}, "true on real tokens or on padding"),
        ({"X": (VECTORS, LENGTHS)}, "for other inputs, pass make_model"),
        ({"mask": IDS}, "mask must be true or 1"),
        ({"X": np.ma.masked_less(VECTORS, 0)}, "lacks some coordinates"),
        ({"y": IDS - 1, "classes": True}, "negative class label"),
        ({"y": VECTORS**2, "classes": True}, "must add up to 1"),
        (
            {"mask": MASK, "make_model": lambda m_h: nn.Linear(2, 1)},
            "unexpected keyword argument 'mask'",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        empirical.estimate_alpha(**{"X": VECTORS, "y": Y, **QUICK, **changes})
