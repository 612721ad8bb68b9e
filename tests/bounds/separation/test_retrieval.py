import math
from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import binom, chi2

from bounds import AssumptionError, InputError
from bounds import separation as s
from empirical.experiments.retrieval.attention_models import TheoryTransformer
from empirical.experiments.retrieval.construction import hand_built_transformer
from empirical.experiments.retrieval.held_out_risk import measure_risk
from empirical.experiments.retrieval.task import QSTR

CLASS = {"q": 1, "H": 1, "d": 2, "d_e": 3, "m_FF": 2, "B_x": 2, "B_w": 1, "B_hidden": 2, "B_attention": 0.5}
# Tokens have 8 entries and squared norm 8, so ρ = 3.
ENTROPY = 20 * math.log(1 + 36 / 0.01) + 64 * math.log(1 + 12 * 8**1.5 / 0.01)
SAMPLE = {"n": 1e5, "delta": 0.05, "b": 4, "train_loss": 0.1, "token_tail": 0.002, "eps": 0.01}
BUDGET = (ENTROPY + math.log(20)) / 1e5
HALF_LEAKS = {"N": 5, "logit_scale": 2 * math.log(4), "coherence": 0.5}
LINK = {"q": 2, "d": 4, "m_FF": 2, "r_a": 2, "r_w": 1, "constant": 1}


def kl_inverse(p, budget):
    return brentq(lambda r: rel_entr(p, r) + rel_entr(1 - p, 1 - r) - budget, p, 1 - 1e-12)


@pytest.mark.parametrize(
    ("bound", "setting", "value"),
    [
        (s.ffn_floor, {"n": 25, "N": 10, "d": 10}, 0.75),
        (s.ffn_floor, {"n": 101, "N": 10, "d": 10}, 0),
        (s.head_floor, {"H": 1, "q": 4, "d": 5}, 0.6),
        (s.head_floor, {"H": 9, "q": 4, "d": 5}, 0),
        (s.head_floor_published, {"H": 1, "q": 4, "d": 5}, 0.55),
        (s.head_floor_uncoupled, {"H": 3, "q": 4}, 0.25),
        (s.code_length, {"N": math.e, "delta": 1 / math.e}, 24),
        (s.construction_head_error, {**HALF_LEAKS, "B_x": 3}, 3),
        (
            s.construction_error,
            {**HALF_LEAKS, "B_x": 3, "q": 4, "r_a": 2, "r_w": 1, "link_error": 0.25},
            12.5,
        ),
        (s.construction_risk, HALF_LEAKS, 5 / 16),
        (s.transformer_rate, {**LINK, "link_error": 0.1, "n": 6400}, 0.1 + 5 * 8 * 8 / 80),
        (s.transformer_samples, {**LINK, "target_risk": 4}, 6400),
        (s.transformer_entropy, {**CLASS, "eps": 0.01}, ENTROPY),
        (s.transformer_risk, CLASS | SAMPLE, 0.1 + 0.08 + 4 * math.sqrt(BUDGET / 2) + 0.008),
        (s.transformer_risk_kl, CLASS | SAMPLE, 4 * kl_inverse(0.14 / 4, BUDGET) + 0.04 + 0.008),
        (s.rnn_width_floor, {"N": math.e**2, "degree": 3, "constant": 1}, math.e**2 / 8),
        (s.rnn_sample_floor, {"N": 1e4, "sample_exponent": 0.25, "readout_depth": 1, "constant": 2}, 20),
        (
            s.rnn_simple_rate,
            {"constant": 1, "degree": 2, "link_error": 0, "d": 3, "q": 1, "m_FF": 2, "n": 100, "N": 10},
            0.6 * math.log(1000),
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_values_worked_by_hand(bound, setting, value):
    assert bound(**setting).value == pytest.approx(value, rel=1e-9)


@pytest.mark.parametrize(
    ("bound", "falls", "rises"),
    [
        (s.ffn_floor, "n", "N d"),
        (s.head_floor, "H", "q d"),
        (s.head_floor_published, "H", "q d"),
        (s.head_floor_uncoupled, "H", "q"),
        (s.code_length, "delta", "N"),
        (s.construction_head_error, "logit_scale", "N coherence B_x"),
        (s.construction_error, "logit_scale", "N q r_a"),
        (s.construction_risk, "logit_scale", "N coherence"),
        (s.transformer_rate, "n", "q d"),
        (s.transformer_samples, "target_risk", "q d"),
        (s.transformer_entropy, "eps", "H d_e B_x B_attention B_hidden"),
        (s.transformer_risk, "n delta", "H train_loss token_tail"),
        (s.transformer_risk_kl, "n delta", "H train_loss token_tail"),
        (s.rnn_simple_rate, "n", "N q"),
        (s.rnn_width_floor, "degree", "N"),
        (s.rnn_sample_floor, "", "N"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_monotonicity(bound, falls, rises):
    for names, sign in ((falls, -1), (rises, 1)):
        for name in names.split():
            doubled = bound(**bound.example | {name: 2 * bound.example[name]})
            assert sign * (doubled.value - bound(**bound.example).value) > 0, name


@pytest.mark.parametrize(
    ("bound", "name", "power", "log_power"),
    [
        (s.code_length, "N", 0, 1),
        (s.transformer_rate, "n", -0.5, 0),
        (s.transformer_samples, "q", 9, 0),
        (s.transformer_entropy, "d_e", 2, 0),
        (s.transformer_risk, "n", -0.5, 0.5),
        (s.rnn_simple_rate, "N", 0, 1),
        (s.rnn_width_floor, "N", 1, -1),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_rates(bound, name, power, log_power):
    rate = bound.rate(name, **{key: value for key, value in bound.example.items() if key != name})
    assert (rate.power, rate.log_power) == (power, log_power)


@pytest.mark.parametrize(("N", "prompts"), [(10, 3.18e5), (10**6, 7.84e6)])
def test_the_explicit_count_grows_slowly_with_n(N, prompts):
    d_e = math.floor(5 * math.log(N))
    fixed = {"q": 1, "H": 1, "d": 10, "d_e": d_e, "m_FF": 2, "B_w": 2, "B_hidden": 1, "b": 4, "delta": 0.05}

    def risk(n):
        B_x = math.sqrt(chi2.isf(1 / (n * N), 10))
        norms = {"B_x": B_x, "B_attention": 0.2 * math.log(40 * B_x * N) * math.sqrt(d_e)}
        return s.transformer_risk(**fixed, **norms, n=n, eps=n**-0.5, token_tail=1 / n, train_loss=0).value

    assert risk(0.995 * prompts) > 0.7 > risk(1.005 * prompts)


def test_the_code_length_against_the_exact_binomial_tail():
    for N, delta in product((2, 30, 10**6), (0.9, 0.05, 1e-6)):
        d_e = math.ceil(s.code_length(N=N, delta=delta).value)
        assert math.comb(N, 2) * binom.sf(0.75 * d_e, d_e, 0.5) < delta


def test_the_sharper_head_floor_is_never_below_the_papers():
    H, q, d = np.meshgrid(*[np.arange(1, 9)] * 3)
    assert (s.head_floor(H=H, q=q, d=d).value >= s.head_floor_published(H=H, q=q, d=d).value - 1e-12).all()


def test_an_observer_of_all_that_the_heads_see_attains_the_head_floor():
    q, d, H = 5, 4, 2
    X = torch.randn(20_000, q, d, generator=torch.Generator().manual_seed(0), dtype=torch.double)
    attention = X[:, :, :H].softmax(1)
    # The first H columns are the logits. The others are seen only through the attention's span.
    unseen = X[:, :, H:] - attention @ torch.linalg.pinv(attention) @ X[:, :, H:]
    errors = (unseen.square().sum((1, 2)) - (q - H) * (d - H)) / math.sqrt(q * d)
    assert errors.square().mean() / 2 == pytest.approx(s.head_floor(H=H, q=q, d=d).value, rel=0.05)


def test_the_exact_ffn_floor_is_the_best_linear_risk_and_averages_to_the_floor():
    random, u = np.random.default_rng(0), np.array([0.6, 0.8, 0])
    samples = random.standard_normal((300, 5, 4, 3))
    floors = [s.exact_ffn_floor(inputs=inputs, direction=u) for inputs in samples]
    assert np.mean(floors) == pytest.approx(s.ffn_floor(n=5, N=4, d=3).value, abs=0.015)
    _, residuals, *_ = np.linalg.lstsq(samples[0].reshape(5, 12).T, np.kron(np.eye(4), u).T)
    assert floors[0] == pytest.approx(residuals.mean())
    assert s.exact_ffn_floor(inputs=np.tile(samples[0], (2, 1, 1)), direction=u) == pytest.approx(floors[0])


@pytest.mark.parametrize("logit_scale", [0, 3, 10])
def test_the_constructions_risk_is_its_exact_formula_and_within_its_bounds(logit_scale):
    task = QSTR(N=12, d=4)
    model, codes = hand_built_transformer(task, logit_scale=logit_scale), task.codes[0].double().numpy()
    (risk,) = measure_risk(lambda prompts: model(prompts.tokens), task, 4000)
    exact = s.exact_construction_risk(codes=codes, logit_scale=logit_scale)
    assert risk.risk == pytest.approx(exact, abs=4 * risk.standard_error)
    setting = {"N": 12, "logit_scale": logit_scale, "coherence": np.max(codes @ codes.T - 2 * np.eye(12))}
    assert exact <= s.construction_risk(**setting).value * (1 + 1e-9)
    link = {"q": 1, "r_a": 1, "r_w": 1, "link_error": 0}
    assert risk.largest_error <= s.construction_error(**setting, **link, B_x=risk.largest_token).value


def test_orthogonal_codes_and_opposed_tokens_attain_the_constructions_bounds():
    setting = {"N": 6, "logit_scale": 2.5, "coherence": 0}
    exact = s.exact_construction_risk(codes=np.eye(6), logit_scale=2.5)
    assert exact == pytest.approx(s.construction_risk(**setting).value)
    head = torch.tensor([2.5, 0, 0, 0, 0, 0]).softmax(0) @ torch.tensor([3.0, -3, -3, -3, -3, -3])
    assert 3 - head.item() == pytest.approx(s.construction_head_error(**setting, B_x=3).value, rel=1e-6)


def test_no_search_finds_weights_more_sensitive_than_the_cover_allows():
    task = QSTR(N=3, d=2, d_e=3, seeds=range(16), scaled_codes=True)
    model = TheoryTransformer(task.streams("weights"), token_size=8, H=1, width=2)
    drawn = task.sample(1, task.streams("test")).tokens
    x = drawn[..., :2].clone().requires_grad_()
    hidden = torch.cat([model.hidden.weight, model.hidden.bias[..., None]], -1).detach().requires_grad_()
    searched = [x, hidden, model.attention, model.readout.weight]

    def on_sphere(values, radius):
        return radius * values / values.flatten(1).norm(dim=1).view(-1, *[1] * (values.ndim - 1))

    for _ in range(60):
        forms, W, a = (
            on_sphere(model.attention, 0.5),
            on_sphere(hidden, 2),
            on_sphere(model.readout.weight, 1),
        )
        weights = {
            "attention": forms,
            "hidden.weight": W[..., :8],
            "hidden.bias": W[..., 8],
            "readout.weight": a,
        }
        tokens = torch.cat([2 * x / x.norm(dim=-1, keepdim=True), drawn[..., 2:]], -1)
        output = torch.func.functional_call(model, weights, (tokens, slice(1))).sum()
        slopes = [
            g.flatten(1).norm(dim=1) for g in torch.autograd.grad(output, (forms, W, a), create_graph=True)
        ]
        for values, step in zip(searched, torch.autograd.grad(sum(slopes).sum(), searched), strict=True):
            values.data += 0.02 * step.sign()
    # The slopes behind ENTROPY: 2·B_w·B_hidden·r³, B_w·ρ and B_hidden·ρ.
    for found, allowed in zip(slopes, (4 * 8**1.5, 3, 6), strict=True):
        assert 0.03 * allowed < found.max() <= allowed


def test_the_table_separates_at_long_prompts_only():
    def counts(N):
        return {row["model"]: row["samples"] for row in s.retrieval_table(N=N, q=1, d=10).rows}

    short, long = counts(100), counts(10**9)
    assert (short["ffn"], short["rnn"]) == (pytest.approx(300, abs=1), None)
    assert short["ffn"] < short["transformer"] < long["transformer"] < long["ffn"]
    assert long["transformer"] < 20 * short["transformer"]
    table = s.retrieval_table(N=100, q=3, d=10)
    assert "one head" in repr(table) and table.to_dict()["rows"] == table.rows


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: s.construction_risk(N=4, logit_scale=1, coherence=1.5), AssumptionError, "unit length"),
        (
            lambda: s.rnn_sample_floor(**s.rnn_sample_floor.example | {"readout_depth": 3}),
            AssumptionError,
            "proof",
        ),
        (lambda: s.retrieval_table(N=[4, 8], q=1, d=2), InputError, "one number"),
        (lambda: s.retrieval_table(N=8, q=0, d=2), InputError, "q"),
        (lambda: s.retrieval_table(N=8, q=1, d=2, target=1), InputError, "target"),
        (lambda: s.exact_ffn_floor(inputs=np.ones((2, 3, 4)), direction=[1]), InputError, "d = 4"),
        (lambda: s.exact_construction_risk(codes=[[1], [np.nan]], logit_scale=1), InputError, "finite"),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
