"""Padded targets and class probabilities, against torch's own losses."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import empirical
from bounds import InputError
from empirical.inputs.reading import read_examples, read_inputs


def held_out(x, y, loss, **options):
    return empirical.certify_held_out(nn.Identity(), (x, y), loss, progress=False, **options)


def own_loss(outputs, targets):
    return F.cross_entropy(outputs.transpose(1, 2), targets, reduction="none").clamp(max=50)


@pytest.mark.parametrize("loss", ["clipped-cross-entropy", own_loss])
@pytest.mark.parametrize("masked", [False, True])
def test_padding_is_not_scored(loss, masked):
    torch.manual_seed(0)
    x, y = torch.randn(40, 6, 3), torch.randint(3, (40, 6))
    padding = torch.arange(6) >= torch.randint(1, 7, (40, 1))
    padded = y.masked_fill(padding, -100)
    right = np.mean([F.cross_entropy(*pair).item() for pair in zip(x, padded, strict=True)])
    targets = np.ma.array(y.numpy().astype("u1"), mask=padding.numpy()) if masked else padded
    assert held_out(x, targets, loss, b=50).held_out_loss == pytest.approx(right, rel=1e-5)


def test_masked_numbers_are_not_scored():
    y = np.ma.masked_invalid([[1.0, np.nan], [3.0, 5.0]] * 5)
    found = held_out(torch.zeros(10, 2), y, "clipped-squared", b=100)
    assert (found.held_out_loss, found.trivial) == pytest.approx(((1 + 17) / 2, (1 + 0.5) / 2))


def test_class_probabilities():
    torch.manual_seed(0)
    x, p, y = torch.randn(50, 4), torch.randn(50, 4).softmax(1), torch.randint(4, (50,))
    found = held_out(x, p, "clipped-cross-entropy", b=50)
    assert found.held_out_loss == pytest.approx(F.cross_entropy(x, p).item(), rel=1e-5)
    assert held_out(x, torch.eye(4)[y], "zero-one").to_dict() == held_out(x, y, "zero-one").to_dict()


def test_a_value_of_minus_100_is_not_taken_for_padding():
    with pytest.raises(InputError, match="others lie near it"):
        read_examples((torch.zeros(2, 2), torch.tensor([[-100.0, -97.5], [3, 4]])))


class Masked(nn.Module):
    def forward(self, x, padding_mask=None):
        return x


def test_a_mask_is_told_from_targets_or_the_data_is_refused():
    x, mask = torch.zeros(5, 3), torch.ones(5, 3, dtype=torch.bool)
    assert len(read_inputs((x, mask), Masked()).inputs) == 2
    assert len(read_inputs(((x, mask.long()), None), Masked()).inputs) == 2
    assert read_inputs((x, torch.arange(5)), Masked()).labelled
    with pytest.raises(InputError, match="padding_mask or the targets"):
        read_inputs((x, mask.long()), Masked())
