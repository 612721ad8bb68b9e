"""The smoothed cross-entropy, and guarantees along one text or series."""

import math

import pytest
import torch
from scipy.stats import binom
from torch import nn
from torch.nn import functional as F

from bounds import InputError
from bounds.risk import occam, sequential
from empirical import certify, certify_held_out, pick_to_learn
from empirical.inputs.ordered import steps
from empirical.inputs.reading import read_examples
from empirical.training.characters import CharacterModel
from empirical.training.loop import Adam, cosine, train
from empirical.training.texts import VOCABULARY, character_windows, standard_text

V = 5
CHAIN = 0.8 * torch.eye(V).roll(1, 1) + 0.04


def walk(length, seed=0):
    generator = torch.Generator().manual_seed(seed)
    jumps = torch.multinomial(CHAIN[0], length, replacement=True, generator=generator)
    return jumps.cumsum(0) % V


def bigram():
    return nn.Embedding.from_pretrained(CHAIN.log(), freeze=False)


def shifted(rows):
    return rows[:, :-1], rows[:, 1:]


def smoothed_loss(ids):
    return -(0.999 * CHAIN[ids[:-1], ids[1:]].double() + 0.001 / V).log().mean().item()


class Attending(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.embedding, self.attention = nn.Embedding(V, V), nn.MultiheadAttention(V, 1, batch_first=True)
        self.hidden = hidden

    def forward(self, ids):
        h, at = self.embedding(ids), torch.arange(ids.shape[1])
        return h + 0.01 * self.attention(h, h, h, attn_mask=self.hidden(at[:, None], at))[0]


@pytest.mark.parametrize(("length", "stride"), [(2001, 1), (21, 20), (21, 1), (21, 5), (2, 1)])
def test_each_token_is_one_sample_however_the_text_is_cut(length, stride):
    ids = walk(2001)
    found = certify_held_out(bigram(), shifted(ids.unfold(0, length, stride)), "cross-entropy", ordered=True)
    right = sequential(train_loss=smoothed_loss(ids), n=2000, bits=0, delta=0.05, b=math.log(1000 * V))
    assert (found.n, found.bound) == (2000, pytest.approx(right.value, rel=1e-6))


def test_the_result_is_about_the_smoothed_model_and_says_so():
    ids = walk(2001)
    x, y = shifted(ids.unfold(0, 21, 20))
    found = certify_held_out(bigram(), (x, y), "cross-entropy", ordered=True)
    assert F.nll_loss(found.model(x).mT, y).item() == pytest.approx(found.held_out_loss, rel=1e-5)
    assert found.trivial == pytest.approx(torch.special.entr(y.flatten().bincount() / 2000).sum().item())
    for words in (
        f"{found.bound / math.log(2):.4g} bits",
        f"perplexity {math.exp(found.bound):.4g}",
        "prefixes",
    ):
        assert words in repr(found)


def test_a_series_that_seldom_changes_is_not_taken_to_overlap():
    for seed, flip in enumerate([0.005, 0.02, 0.05, 0.1] * 5):
        states = (torch.rand(2001, generator=torch.Generator().manual_seed(seed)) < flip).cumsum(0) % 2
        for stride in (20, 5):
            assert steps(bigram(), read_examples(shifted(states.unfold(0, 21, stride)))).n == 2000


def test_a_certain_and_wrong_lone_logit_costs_b():
    x = 1e4 * (1 + torch.arange(50.0))
    found = certify_held_out(nn.Identity(), (x, torch.arange(50) > 0), "cross-entropy")
    mean = (math.log(2000) - 49 * math.log(0.9995)) / 50
    right = occam(train_loss=mean, n=50, bits=0, delta=0.05, b=math.log(2000))
    assert found.bound == pytest.approx(right.value)
    assert found.model(x).sigmoid() == pytest.approx(0.9995)


def test_a_weight_code_certifies_the_text_that_it_was_trained_on():
    x, y = shifted(walk(10001).unfold(0, 21, 20))
    found = certify(bigram(), (x, y), "cross-entropy", ordered=True, evaluations=10)
    loss = F.nll_loss(found.model(x).mT, y).item()
    right = sequential(train_loss=loss, n=10000, bits=found.bits, delta=0.05, b=math.log(1000 * V))
    assert found.bound == pytest.approx(right.value, rel=1e-5) and not found.vacuous


def test_sample_compression_charges_b_for_its_error_rate():
    def steep(model, inputs, targets):
        model.weight.data = (
            torch.tensor([[-500.0], [500.0]]) * (inputs[:, 0] @ (targets.float() - 0.5)).sign()
        )

    x = torch.randn(500, 1, generator=torch.Generator().manual_seed(0))
    options = {"train": steep, "loss": "cross-entropy", "tolerance": 0.1}
    found = pick_to_learn(lambda: nn.Linear(1, 2, bias=False), (x, x[:, 0] > 0), **options)
    losses = F.nll_loss(found.model(x), (x[:, 0] > 0).long(), reduction="none")
    assert set((losses > 0.1).nonzero()[:, 0].tolist()) <= set(found.picked)
    assert 0.1 + 7.5 * len(found.picked) / 500 < found.bound < found.trivial


@pytest.mark.parametrize(
    "hidden", [lambda q, k: k < 0 * q, lambda q, k: k > q + 1, lambda q, k: k // 4 > q // 4]
)
@pytest.mark.parametrize("options", [{"loss": "cross-entropy"}, {"ordered": True}])
def test_a_model_that_sees_later_tokens_is_refused(hidden, options):
    data = shifted(walk(33 * 20).view(-1, 33))
    assert certify_held_out(Attending(lambda q, k: k > q), data, **options).bound > 0
    with pytest.raises(InputError, match="sees later tokens"):
        certify_held_out(Attending(hidden), data, **options)


def test_targets_that_the_model_is_shown_and_shuffled_windows_are_refused():
    rows, series = walk(1000).view(-1, 20), torch.randn(300).unfold(0, 9, 1)
    for model, data, loss, cause in [
        (bigram(), (rows, rows), "cross-entropy", "not shifted"),
        (bigram(), shifted(rows)[::-1], "zero-one", "not shifted"),
        (nn.Linear(7, 7), (series[:, :-2], series[:, 2:]), "clipped-squared", "sees later tokens"),
        (nn.Linear(9, 1), (series, series[:, -1]), "clipped-squared", "not shifted"),
        (nn.Linear(8, 1), (series.flip(0)[:, :-1], series.flip(0)[:, -1]), "clipped-squared", "not in order"),
    ]:
        with pytest.raises(InputError, match=cause):
            certify_held_out(model, data, loss, b=4 if loss == "clipped-squared" else None, ordered=True)


def test_a_forecast_of_several_steps_scores_each_value_once():
    rows, model = torch.randn(200).unfold(0, 11, 1), nn.Linear(8, 3)
    found = certify_held_out(model, (rows[:, :8], rows[:, 8:]), "clipped-squared", b=99, ordered=True)
    errors = (model(rows[:, :8]) - rows[:, 8:]).square()
    assert found.n == 190
    assert found.held_out_loss == pytest.approx((errors[0].mean() + errors[1:, -1].sum()).item() / 190)


def test_large_logits_are_computed_a_few_rows_at_a_time():
    sizes = []

    class Wide(nn.Module):
        def forward(self, x):
            sizes.append(len(x))
            return x.expand(-1, 2**22)

    certify_held_out(Wide(), (torch.randn(9, 1), torch.zeros(9).long()))
    assert max(sizes) <= 4


def sticky_chain(generator):
    """The model always says 0."""
    states = (torch.rand(401, generator=generator) < 0.02).cumsum(0) % 2
    model = nn.Embedding.from_pretrained(torch.tensor([[1.0, 0], [1, 0]]))
    expected = torch.where(states[:-1] > 0, 0.98, 0.02)
    return model, shifted(states.unfold(0, 21, 20)), expected.mean()


def autoregression(generator):
    """The model says 0, and is wrong where the next value is positive."""
    series = torch.randn(408, generator=generator)
    for step in range(1, len(series)):
        series[step] += 0.95 * series[step - 1]
    rows, model = series.unfold(0, 9, 1), nn.Linear(8, 1)
    model.weight.data.zero_(), model.bias.data.fill_(-1)
    return model, (rows[:, :-1], rows[:, -1] > 0), torch.special.ndtr(0.95 * rows[:, -2]).mean()


@pytest.mark.verify
@pytest.mark.parametrize("process", [sticky_chain, autoregression])
def test_it_fails_no_more_often_than_delta_allows(process):
    failures, optimistic, generator = 0, 0, torch.Generator().manual_seed(0)
    for _ in range(200):
        model, data, expected = process(generator)
        found = certify_held_out(model, data, delta=0.1, ordered=True, progress=False)
        assert found.n == 400
        failures += int(found.bound < expected)
        optimistic += int(found.held_out_loss < expected)
    print(f"{failures} failures, and {optimistic} for the bare mean")
    assert failures <= 20 < binom.ppf(0.001, 200, 0.3) < optimistic


@pytest.mark.verify
def test_on_50_000_characters_the_guarantee_is_within_5_percent_of_the_loss():
    torch.manual_seed(0)
    rows = torch.from_numpy(character_windows(standard_text("prose"), 26))
    seen, (x, y), model = rows[:-2000], shifted(rows[-2000:]), CharacterModel(VOCABULARY, 25, 48, 2, 1)

    def loss(step):
        inputs, targets = shifted(seen[torch.randint(len(seen), (32,))])
        return F.cross_entropy(model(inputs).mT, targets)

    train(model, loss, steps=1000, adam=Adam(0.01, schedule=cosine(warm_up=30)))
    found, measured = (
        certify_held_out(model, (x, y), "cross-entropy", ordered=True),
        F.cross_entropy(model(x).mT, y).item(),
    )
    print(f"{found}\nmeasured without smoothing: {measured:.4f}")
    assert found.n == 50_000 and measured < found.bound < 1.05 * measured and not found.vacuous


@pytest.mark.verify
def test_a_hub_model_is_certified_on_a_text_file(tmp_path):
    transformers = pytest.importorskip("transformers")
    (tmp_path / "text.txt").write_text(standard_text("prose")[:60_000])
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    rows = torch.tensor(tokenizer.encode((tmp_path / "text.txt").read_text())[:8193]).unfold(0, 65, 64)
    found = certify_held_out(model, shifted(rows), "cross-entropy", ordered=True, progress=False)
    print(found)
    assert found.n == 8192 and found.held_out_loss < found.bound < found.trivial
    with pytest.raises(InputError, match="not shifted"):
        certify_held_out(model, {"input_ids": rows[:2], "labels": rows[:2]}, "cross-entropy")
