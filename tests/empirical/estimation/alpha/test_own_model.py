"""A user's own model and loop."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import empirical
from bounds import InputError
from empirical.estimation.alpha.controls import MORE_STEPS, RETRY, SWEEP
from empirical.training.characters import CharacterModel
from tests.empirical.estimation.alpha.known_targets import SinusoidHead, one_label_each

X, PADDING, Y = map(torch.tensor, one_label_each(alpha=1, seed=0, n=500, rank=4))
LOADER = DataLoader(TensorDataset(X, PADDING, Y), batch_size=32, shuffle=True)
Head = partial(SinusoidHead, dimension=4, modes=4)
estimate = partial(empirical.estimate_alpha, seeds=1, progress=False)


def exact(model, inputs, labels):
    """No training: the target's own weights. Narrowing multiplies the queries that it keeps by √(4/m)."""
    with torch.no_grad():
        model.query.weight.copy_(torch.eye(4, 8) * 2 / torch.arange(1, 5)[:, None])
        model.key.weight.copy_(torch.eye(8)[4:])
        model.value.weight.fill_(1)
        model.value.bias.zero_()


def test_the_prediction_is_the_cost_of_cutting_the_true_kernel():
    found = estimate(LOADER, make_model=Head, train=exact, m_h=[1, 2, 4])
    cut = [one_label_each(alpha=1, seed=0, n=500, rank=rank)[2] for rank in (1, 2)]
    costs = [np.mean((labels - Y.numpy()) ** 2) for labels in cut]
    assert found.curve["measured"].iloc[-1] < 1e-10
    np.testing.assert_allclose(found.curve["predicted"][:2], costs, rtol=0.35)
    labels = found.plot().get_legend_handles_labels()[1]
    assert "predicted from the widest model" in labels


def test_a_loop_gets_the_inputs_as_they_came_and_heads_of_each_dimension():
    calls = []

    def train(model, inputs, labels):
        model(*inputs).sum().backward()
        used = int(model.query.weight.grad.any(1).sum())
        calls.append((used, type(model), inputs[1].dtype, len(labels)))

    found = estimate(LOADER, make_model=Head, train=train)
    assert found.curve["m_h"].tolist() == [1, 2, 3, 4]
    assert calls[:6] == [(m_h, SinusoidHead, torch.bool, 400) for m_h in (1, 2, 3, 4, 4, 4)]


def test_a_width_whose_training_fails_is_tried_again_from_the_widest():
    def train(model, inputs, labels):
        if not hasattr(model, "is_trained"):
            model(*inputs).sum().backward()
            if model.query.weight.grad.any(1).sum() != 2:
                exact(model, inputs, labels)
        model.is_trained = True

    found = estimate(LOADER, make_model=Head, train=train, m_h=[1, 2, 4])
    errors = found.table.set_index(["run", "m_h"])["mse"]
    assert errors[RETRY, 2] < errors[SWEEP, 1] < errors[SWEEP, 2]
    assert found.curve["measured"][1] == pytest.approx(errors[RETRY, 2])


class Level(nn.Module):
    """One number, which Adam moves by at most the rate in a step."""

    def __init__(self, m_h):
        super().__init__()
        self.level = nn.Parameter(torch.zeros(()))

    def forward(self, tokens, padding):
        return self.level.repeat(len(tokens))


def test_the_rate_is_searched_and_training_is_lengthened_up_to_its_budget(monkeypatch):
    monkeypatch.setattr("empirical.estimation.alpha.protocol.FIRST_STEPS", 10)
    far = partial(estimate, (X, PADDING), 50 + Y, make_model=Level, m_h=[1, 2])
    assert far(steps=10).training["rate"] == 0.14
    short = far(rate=0.01, max_steps=45)
    assert short.training["steps"] == 40 and "limited by training" in short.flags


def test_logits_for_each_class_need_no_keyword_and_padding_is_not_scored():
    ids = torch.randint(5, (60, 7), generator=torch.Generator().manual_seed(0))
    labels = ids[:, 1:].masked_fill(torch.arange(6) > 3, -100)

    def uniform(model, inputs, labels):
        nn.init.zeros_(model.output.weight)
        nn.init.zeros_(model.output.bias)

    found = estimate(ids[:, :-1], labels, make_model=partial(CharacterModel, 5, 6, 4, 2, 1), train=uniform)
    np.testing.assert_allclose(found.table["cross_entropy"], np.log(5))


def test_a_loop_that_diverges_is_a_flag_and_no_error():
    found = estimate(LOADER, make_model=Head, train=lambda model, *_: model.key.weight.data.fill_(np.nan))
    assert "diverged" in found.flags


CALLS = []


def stops_at_the_third_call(model, inputs, labels):
    CALLS.append(None)
    if len(CALLS) == 3:
        raise KeyboardInterrupt
    exact(model, inputs, labels)


def test_a_killed_estimate_resumes_and_an_edited_model_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr("empirical.estimation.alpha.own_model.fingerprint", lambda code: "sees no change")
    stored = partial(
        estimate,
        LOADER,
        make_model=Head,
        train=stops_at_the_third_call,
        m_h=[1, 4],
        out=tmp_path / "a",
        jobs=1,
    )
    with pytest.raises(KeyboardInterrupt):
        stored()
    first = stored()
    assert len(CALLS) == 5  # the four that the estimate needs, and the one that was killed
    assert first.table["run"].tolist() == [SWEEP, SWEEP, MORE_STEPS]
    assert stored().table.equals(first.table) and len(CALLS) == 5

    forward = SinusoidHead.forward
    monkeypatch.setattr(SinusoidHead, "forward", lambda self, tokens, pad: 1 + forward(self, tokens, pad))
    assert stored().curve["measured"].iloc[-1] == pytest.approx(1)


class Impatient(SinusoidHead):
    def forward(self, tokens, padding):
        return sum(SinusoidHead.forward(self, tokens, padding) for _ in range(1 + int(tokens[0, 0, 1] > 0)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"make_model": lambda: Level(1)}, "no softmax attention ran"),
        ({"make_model": Impatient}, "depends on the data"),
        ({"m_h": [2, 8]}, "m_h = 8 is above the model's own head dimension, 4"),
        ({"make_model": lambda modes: Head(modes=modes)}, "modes is not the head dimension"),
        ({"make_model": CharacterModel}, "fix the others with functools.partial"),
        ({"make_model": Head()}, "not a model"),
        ({"X": ((X, PADDING), (5 * Y).round())}, "classes=True"),
        ({"mask": ~PADDING}, "mask goes with arrays"),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        estimate(**{"X": LOADER, "make_model": Head, "steps": 1, **changes})
