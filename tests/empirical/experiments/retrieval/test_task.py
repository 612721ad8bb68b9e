import math
from itertools import product

import pytest
import torch

from bounds import InputError
from empirical.experiments.retrieval.task import LINKS, QSTR, HalfEmptyQSTR


def sample(task, n=4):
    return task.sample(n, task.streams("train"))


@pytest.mark.parametrize("link", LINKS)
def test_tokens_and_labels_follow_the_definition(link):
    task = QSTR(N=5, d=3, q=2, link=link, seeds=[3, 4], scaled_codes=True)
    prompts = sample(task)
    for member, prompt, i in product(range(2), range(4), range(5)):
        targets = prompts.targets[member, prompt, i].tolist()
        codes = math.sqrt(3 / 2) * task.codes[member, [i, *targets]].flatten()
        torch.testing.assert_close(prompts.tokens[member, prompt, i, 3:], codes)
        x = prompts.tokens[member, prompt, targets, :3]
        z = (x * task.directions[member]).sum(1)
        label = {
            "linear": z.sum() / math.sqrt(2),
            "hermite": (z**2 - 1).sum() / 2,
            "squared-norm": ((x**2).sum() - 6) / math.sqrt(12),
        }[link]
        torch.testing.assert_close(prompts.labels[member, prompt, i], label)


@pytest.mark.parametrize("link", LINKS)
def test_labels_have_unit_variance_at_q_one(link):
    assert sample(QSTR(N=8, link=link), 8000).labels.square().mean() == pytest.approx(1, abs=0.08)


def test_only_the_simple_task_shares_its_targets():
    shared, own = (sample(QSTR(N=6, q=2, simple=simple), 50).targets for simple in (True, False))
    assert (shared == shared[:, :, :1]).all()
    assert (own != own[:, :, :1]).any()
    assert set(shared.flatten().tolist()) == set(range(6))


def test_a_users_own_link():
    task = QSTR(N=4, d=2, q=2, link=lambda x: x[..., 0, 0] * x[..., 1, 1])
    prompts = sample(task)
    first, second = prompts.targets[0, 1, 2]
    assert prompts.labels[0, 1, 2] == prompts.tokens[0, 1, first, 0] * prompts.tokens[0, 1, second, 1]
    with pytest.raises(InputError, match="a link must map"):
        sample(QSTR(N=4, link=lambda x: x.sum(-1)))


def test_codes_are_distinct_even_when_every_one_is_needed():
    for codes in QSTR(N=8, d_e=3, seeds=range(20)).codes:
        assert len(codes.unique(dim=0)) == 8


def test_a_seed_does_not_depend_on_its_neighbours():
    assert torch.equal(sample(QSTR(N=6, seeds=[7])).tokens[0], sample(QSTR(N=6, seeds=[1, 7])).tokens[1])


def test_the_half_empty_task_scores_one_for_predicting_zero():
    prompts = sample(HalfEmptyQSTR(N=8, d=3, q=2), 20_000)
    assert not prompts.tokens[:, :, 4:, :3].any()
    assert not prompts.labels[:, :, :4].any()
    assert prompts.labels.square().mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: QSTR(N=1), "N must be a whole number from 2"),
        (lambda: QSTR(N=9, d_e=3), "cannot tell"),
        (lambda: QSTR(N=4, link="hermit"), "did you mean 'hermite'"),
        (lambda: HalfEmptyQSTR(N=4, d=1, q=2), "q < N/2"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
