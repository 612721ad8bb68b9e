"""Copies, windows and splits."""

import argparse
import inspect

import pytest
import torch
from sklearn.datasets import load_digits

from bounds import InputError
from empirical.inputs.independence import draws, split, unseen
from empirical.inputs.reading import read_examples

TEXT = torch.tensor(list(inspect.getsource(argparse).encode()))
SERIES = torch.randn(8000, generator=torch.Generator().manual_seed(0))


def examples(x):
    return read_examples((x, torch.arange(len(x))))


def shuffled(x):
    return x[torch.randperm(len(x))]


def sticky(*shape):
    return (torch.rand(shape) < 0.02).cumsum(-1) % 2


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


WINDOWS = {
    "moved by one": lambda: SERIES[:500].unfold(0, 128, 1),
    "barely overlapping": lambda: SERIES.unfold(0, 128, 120),
    "six": lambda: SERIES[:133].unfold(0, 128, 1),
    "newest first": lambda: SERIES.unfold(0, 32, 8).flip(0),
    "at random offsets": lambda: shuffled(SERIES.unfold(0, 64, 1))[:100],
    "channels first": lambda: shuffled(torch.randn(300, 3).unfold(0, 16, 2)),
    "copied": lambda: shuffled(SERIES[:200].unfold(0, 32, 1).repeat(5, 1)),
    "bits": lambda: torch.randint(2, (300,)).unfold(0, 8, 1),
    "sticky": lambda: sticky(3000).unfold(0, 16, 1),
    "shuffled text": lambda: shuffled(TEXT[:20000].unfold(0, 32, 16)),
}
SEPARATE = {
    "text": lambda: TEXT.unfold(0, 32, 32),
    "short rows of text": lambda: TEXT.unfold(0, 8, 8),
    "long rows of text": lambda: TEXT.unfold(0, 256, 256),
    "series": lambda: SERIES.view(-1, 16),
    "every string of bits": lambda: torch.cartesian_prod(*[torch.arange(2)] * 10),
    "one-hot": lambda: torch.eye(100),
    "permutations": lambda: torch.rand(2000, 6).argsort(1),
    "sticky": lambda: sticky(2000, 32),
    "said twice": lambda: torch.randint(50, (500, 8)).repeat(1, 2),
    "images": lambda: torch.tensor(load_digits().images),
    "points on a line": lambda: torch.randn(300, 1),
    "tight classes": lambda: torch.eye(10).repeat(50, 1) + 0.01 * torch.randn(500, 10),
    "a category and a number": lambda: torch.cat([torch.eye(50).repeat(20, 1), torch.rand(1000, 1)], 1),
    "half precision": lambda: torch.randn(50, 9).bfloat16(),
}


@pytest.mark.parametrize("rows", WINDOWS.values(), ids=WINDOWS)
def test_overlapping_windows_are_refused(rows):
    data = examples(rows())
    with pytest.raises(InputError, match=r"overlapping windows.*ordered=True"):
        draws(data)
    assert draws(data, independent=True).n == len(data)


@pytest.mark.parametrize("rows", SEPARATE.values(), ids=SEPARATE)
def test_other_rows_count_once_for_each_distinct_input(rows):
    x = rows()
    assert draws(examples(x)).n == len(x.double().unique(dim=0))


NEAR_COPIES = {
    "pairs": lambda: torch.randn(100, 20).repeat(2, 1) + 1e-3 * torch.randn(200, 20),
    "noise": lambda: torch.randn(50, 4, 8).repeat(8, 1, 1) + 0.1 * torch.randn(400, 4, 8),
    "more noise": lambda: torch.randn(100, 64).repeat(5, 1) + 0.2 * torch.randn(500, 64),
    "few sources": lambda: torch.randn(10, 20).repeat(50, 1) + 1e-4 * torch.randn(500, 20),
    "dropped tokens": lambda: torch.randint(99, (100, 32)).repeat(10, 1) * (torch.rand(1000, 32) > 0.05),
}


@pytest.mark.parametrize("rows", NEAR_COPIES.values(), ids=NEAR_COPIES)
def test_near_copies_are_refused(rows):
    data = examples(shuffled(rows()))
    with pytest.raises(InputError, match="near copies"):
        draws(data)
    assert draws(data, independent=True).n == len(data)


def test_a_mask_that_is_sorted_by_length_is_no_window():
    mask = torch.ones(60, 60).tril().flip(0)
    assert draws(read_examples(((torch.randn(60, 60), mask), torch.zeros(60)))).n == 60


def test_the_mean_is_the_larger_of_those_with_and_without_copies():
    counted = draws(examples(torch.tensor([7, 7, 7, 8])))
    assert counted.mean(torch.tensor([1.0, 1, 1, 0])) == 3 / 4
    assert counted.mean(torch.tensor([0.0, 0, 0, 1])) == 1 / 2


def test_a_split_keeps_copies_on_one_side():
    data = examples(shuffled(torch.randn(50, 3).repeat(4, 1)))
    rest, part = split(data, 41, seed=1)
    assert len(part) == 40 and sorted([*rest.targets.tolist(), *part.targets.tolist()]) == list(range(200))
    assert torch.cdist(rest.inputs[0], part.inputs[0]).min() > 0.01
    assert len(split(data, 41, seed=1, independent=True)[1]) == 41
    with pytest.raises(InputError, match="one distinct input"):
        split(examples(torch.ones(9, 2)), 3, seed=0)


def test_a_test_set_must_be_apart_from_training():
    x = torch.randn(300, 4)
    assert unseen(examples(x[198:]), examples(x[:200])).targets.tolist() == list(range(2, 102))
    with pytest.raises(InputError, match="50 of the 150 test inputs"):
        unseen(examples(x[150:]), examples(x[:200]))
    assert len(unseen(examples(x[150:]), examples(x[:200]), independent=True)) == 150
    with pytest.raises(InputError, match="near copies of training rows"):
        unseen(examples(x[:50] + 1e-4), examples(x))
    with pytest.raises(InputError, match=r"overlap .* the training rows"):
        unseen(examples(SERIES[8:328].view(-1, 16)), examples(SERIES.view(-1, 16)))
