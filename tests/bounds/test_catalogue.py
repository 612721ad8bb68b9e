"""What must hold of every entry, checked at its own example."""

import copy
import json
import pickle
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

import bounds
from bounds.core.notation import KEYWORDS
from bounds.core.render.display import typeset
from tests.bounds.core.formulas import by_mpmath

every_bound = pytest.mark.parametrize("bound", bounds.catalogue(), ids=lambda bound: bound.name)

# A value rises with the class, the noise and the task. It falls with these.
FALLS_WITH = {
    *("n", "queries", "alpha", "beta_ff", "smoothness", "memory_decay", "moment"),
    *("m_h", "units", "state_bits", "logit_scale", "eps", "delta", "target_risk", "offset"),
}
THE_OTHER_WAY = {
    "approximation.pod_linearised": "N",  # attention averages over more tokens
    "approximation.pod_total_predicted": "N",
    "approximation.pod_rate": "m_FF",
    "approximation.pod_rate_best": "m_FF",
    "risk.cover_certificate": "eps",  # the cover's size is given, so only the rounding is left
    "risk.next_token_rank": "N",  # more tokens
    "risk.occam_gaussian": "N",  # fewer positions share a label
    "separation.ffn_floor_confident": "delta",  # a floor that may fail more often can be higher
    "separation.head_floor": "H",
    "separation.head_floor_published": "H",
    "separation.head_floor_uncoupled": "H",
    "separation.rnn_states": "state_bits",
    "separation.rnn_width_floor": "degree",  # of a logarithm that divides
    "separation.transformer_risk_kl": "eps",  # at its example the rounding leads
}
# A trade-off, with the example near its turning point: a valley (1) or a peak (-1).
TURNS = {
    ("approximation.pod_rate", "m_h"): 1,  # the tail against the feed-forward error
    ("risk.cover_certificate", "sigma"): 1,  # k grows with the noise, and the training excess counts k/σ²
    ("risk.no_curvature", "label_bias"): -1,  # a larger bias costs more, but is missed less often
    ("separation.transformer_rate", "m_FF"): 1,  # the two layers' norms, m_FF·r_w² + r_a²/m_FF
    ("separation.transformer_samples", "m_FF"): 1,
}


@every_bound
def test_it_is_described_and_found_by_name(bound):
    family, name = bound.name.split(".")
    assert getattr(getattr(bounds, family), name) is bound is bounds.get(bound.name)
    assert bound.title
    assert bound.description
    assert bound.origin != "user"
    assert set(bound.accepted) <= set(KEYWORDS)
    assert bound.latex().count("{") == bound.latex().count("}")


@every_bound
def test_no_two_of_its_symbols_look_alike(bound):
    formulas = [bound.expr, *(expr for _, expr in bound.definitions)]
    symbols = {symbol.name: symbol for formula in formulas for symbol in formula.free_symbols}
    looks = [typeset(symbol).replace("{", "").replace("}", "") for symbol in symbols.values()]
    assert sorted(looks) == sorted(set(looks))


@every_bound
def test_only_a_statement_read_in_the_paper_carries_its_number(bound):
    numbered = bound.source is not None and bound.source.statement is not None
    assert not numbered or bound.origin in ("published", "rederived")


@every_bound
def test_it_agrees_with_mpmath(bound):
    result = bound(**bound.example)
    exact = by_mpmath(bound, **{**bound.example, **result.chosen})
    assert exact > 0
    assert float(result.value / exact) == pytest.approx(1, rel=1e-4 if "Integral" in repr(bound) else 1e-10)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["value"] == result.value


@every_bound
def test_no_other_choice_of_a_free_parameter_is_better(bound):
    result = bound(**bound.example)
    sign = -1 if bound.side == "lower" else 1
    assert sum(result.terms.values()) == pytest.approx(result.value)
    for name, best in result.chosen.items():
        for other in _allowed(bound, name, [best * 0.5, best * 0.9, best * 1.1, best * 2], result.chosen):
            assert sign * other >= sign * result.value - 1e-9 * result.value


@every_bound
def test_it_moves_the_right_way(bound):
    """Each keyword is moved both ways, or as far as the assumptions let it."""
    value, moved = bound(**bound.example).value, False
    other_way = THE_OTHER_WAY.get(bound.name, "").split()
    if bound.quantity == "entropy":
        other_way.append("n")  # more points to match
    for name in bound.keywords:
        x, way = bound.example[name], -1 if (name in FALLS_WITH) != (name in other_way) else 1
        changes = [
            TURNS.get((bound.name, name), way * side) * (other / value - 1)
            for side, candidates in [(1, [2 * x or 0.01, x + 1, x + 2]), (-1, [x / 2, x - 1] if x else [])]
            for other in islice(_allowed(bound, name, candidates, {}), 1)
        ]
        assert changes and min(changes) >= -1e-9, name
        moved |= max(changes) > 1e-6
    assert moved


@every_bound
def test_it_survives_copying_and_pickling(bound):
    result = bound(**bound.example)
    for twin in (copy.deepcopy(bound), pickle.loads(pickle.dumps(bound))):
        assert repr(twin) == repr(bound)
        assert twin(**bound.example).log10 == result.log10
    assert pickle.loads(pickle.dumps(result)).bound().log10 == result.log10


@every_bound
def test_N_can_be_swept(bound):
    N = bound.example.get("N", 8)
    assert np.shape(bound(**{**bound.example, "N": [N, N]}).value) == (2,)


@every_bound
def test_it_refuses_what_is_outside_its_assumptions(bound):
    with pytest.raises(bounds.InputError, match="unknown keyword 'typo'"):
        bound(**bound.example, typo=1)
    for name in bound.keywords:
        with pytest.raises(bounds.InputError, match=f"needs {name}"):
            bound(**{key: value for key, value in bound.example.items() if key != name})
        if KEYWORDS[name].domain.low >= 0:
            with pytest.raises(bounds.AssumptionError, match=f"{name} = -1"):
                bound(**{**bound.example, name: -1})


@pytest.mark.parametrize(
    "bound", [b for b in bounds.catalogue() if "n" in b.keywords and b.side == "upper"], ids=lambda b: b.name
)
def test_its_rate_in_n_is_the_slope_of_its_values(bound):
    small = bound.given(**bound.example)
    rate = small.rate("n")
    sizes = np.array([1e140, 1e150])
    moving = sum(term for name, term in small(n=sizes).terms.items() if name not in rate.floor)
    slope = np.diff(np.log(moving / np.log(sizes) ** rate.log_power)) / np.diff(np.log(sizes))
    assert slope[0] == pytest.approx(rate.power, abs=2e-3)


def test_the_mathematics_and_its_commands_load_neither_torch_nor_matplotlib():
    program = (
        "import sys; from empirical.cli import main;"
        "main(['eval', 'approximation.pod_tail', 'alpha=1', 'm_h=8', 'C=1']);"
        "print(sorted({'torch', 'matplotlib'} & set(sys.modules)))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert printed.splitlines()[-1] == "[]"


def _allowed(bound, name, candidates, fixed):
    for candidate in candidates:
        try:
            yield bound(**{**bound.example, **fixed, name: candidate}).value
        except bounds.AssumptionError:
            continue
