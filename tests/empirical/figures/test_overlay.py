"""What an overlay and a fit's figure put on the axes."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bounds
import empirical
from tests.empirical.fitting.curves import SIZES, floored, runs

TABLE = runs(floored, seeds=3, noise=0.02)


def drawn(table=TABLE, **options):
    ax = empirical.overlay(table, x="n", y="loss", ax=Figure().subplots(), **options)
    return {line.get_label(): line for line in ax.lines}


def test_an_explicit_bound_is_drawn_where_it_is_and_the_fit_through_the_points():
    before = dict(matplotlib.rcParams)
    bound = bounds.Bound("mine", 1e6 / bounds.symbols.n, quantity="excess risk", side="upper")
    lines = drawn(theory=[bound], fit=empirical.fit(TABLE, x="n", y="loss"))
    assert lines["mine"].get_ydata() == pytest.approx(1e6 / lines["mine"].get_xdata())
    assert lines["measured"].get_ydata() == pytest.approx(TABLE.groupby("n").loss.mean())
    curve = next(line for label, line in lines.items() if label.startswith("fit: exponent 0."))
    assert curve.get_ydata() == pytest.approx(floored(curve.get_xdata()), rel=0.03)
    assert dict(matplotlib.rcParams) == before


def test_an_order_only_bound_is_dashed_and_says_where_it_was_anchored():
    bound = bounds.approximation.pod_rate.given(N=8, C=1, alpha=1, C_ff=0, beta_ff=1, m_FF=64)
    line = drawn(theory={"rate": bound}, floor=0)["rate (order-only, anchored at m_h = 4)"]
    assert line.get_linestyle() == "--"
    assert line.get_ydata()[0] == pytest.approx(TABLE.loss[TABLE.n == 4].mean())


def test_diverged_runs_are_not_drawn_and_limits_are_explained():
    table = TABLE.assign(status=np.where(TABLE.n == 4, "diverged", "ok"), ok=TABLE.n != 8)
    lines = drawn(table, reached="ok")
    assert lines["measured"].get_xdata().tolist() == SIZES[2:].tolist()
    assert any(label.startswith("lower limit") for label in lines)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"theory": bounds.approximation.pod_tail}, "one keyword left open"),
        ({"theory": 1 / bounds.symbols.n}, "must hold Bounds"),
        ({"fit": 0.7}, "what empirical.fit returned"),
    ],
)
def test_what_cannot_be_drawn_is_refused(options, message):
    with pytest.raises(bounds.InputError, match=message):
        drawn(**options)


def test_local_slopes_of_a_power_law_are_its_exponent():
    fit = empirical.fit(runs(lambda n: n**-0.7, sizes=np.arange(1, 9)), x="n", y="loss")
    for line in empirical.plot_fit(fit).axes[1].lines:
        assert np.asarray(line.get_ydata(), float) == pytest.approx(0.7)


def test_two_columns_get_a_pair_of_panels_each():
    a, b = (grid.ravel() for grid in np.meshgrid(SIZES[:4], SIZES[:4]))
    figure = empirical.plot_fit(empirical.fit(x=[a, b], y=0.1 + a**-0.5 + 1 / b))
    assert len(figure.axes) == 4
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx(0.1 + SIZES[:4] ** -0.5 + 1 / 32)


def test_each_call_takes_its_label_and_the_next_colour_unless_it_has_a_style():
    ax = Figure().subplots()
    for scale, look in enumerate([{}, {}, {"c": "red", "marker": "x"}], 1):
        runs = {"n": [1, 2, 4], "loss": [scale / n for n in (1, 2, 4)]}
        empirical.overlay(runs, x="n", y="loss", ax=ax, label=f"_model ${scale}", **look)
    first, second, third = ax.get_legend().legend_handles
    assert first.get_color() != second.get_color() and first.get_marker() != second.get_marker()
    assert (third.get_color(), third.get_marker()) == ("red", "x")
    assert ax.get_legend().get_texts()[1].get_text().strip() == r"_model \$2"
    assert ax.get_ylim()[0] < 0.25 and ax.get_ylim()[1] > 3
    with pytest.raises(bounds.InputError, match="not a style"):
        empirical.overlay(runs, x="n", y="loss", ax=ax, colr="red")


def test_no_two_groups_look_alike():
    lines = drawn(pd.concat(TABLE.assign(model=k) for k in range(24)), by="model")
    assert len({(line.get_color(), line.get_marker()) for line in lines.values()}) == 24


def order_only(expr, quantity="excess risk"):
    return bounds.Bound("claim", expr, quantity=quantity, side="upper", constants="order-only")


@pytest.mark.parametrize("given", ["nothing", "fit", "floor"])
def test_an_excess_risk_is_anchored_above_the_floor_of_a_raw_loss(given):
    table = runs(lambda n: 0.25 + 3 / n)
    options = {"nothing": {}, "fit": {"fit": empirical.fit(table, x="n", y="loss")}, "floor": {"floor": 0.25}}
    lines = drawn(table, theory=order_only(1 / bounds.symbols.n), **options[given])
    (line,) = (line for label, line in lines.items() if label.startswith("claim + ") and "0.25" in label)
    assert line.get_ydata() == pytest.approx(0.25 + 3 / line.get_xdata())


def test_a_bound_on_the_whole_risk_is_not_lifted():
    lines = drawn(runs(lambda n: 0.25 + 3 / n), theory=order_only(1 / bounds.symbols.n, "risk"), floor=0.25)
    line = lines["claim (order-only, anchored at n = 4)"]
    assert line.get_ydata() == pytest.approx(4 / line.get_xdata())


def test_each_group_gets_the_bound_at_its_own_value_with_one_constant():
    table = pd.concat(runs(lambda n, H=H: H**2 / n).assign(H=H) for H in (1, 2, 4))
    claim = order_only(bounds.symbols.H / bounds.symbols.n)
    ax = empirical.overlay(table, x="n", y="loss", by="H", theory=claim, ax=Figure().subplots())
    points, curves = ax.lines[:3], ax.lines[3:]
    for H, measured, curve in zip((1, 2, 4), points, curves, strict=True):
        assert curve.get_ydata() == pytest.approx(H / curve.get_xdata())
        assert curve.get_color() == measured.get_color()
    assert ax.get_xlabel() == "training sequences $n$"


@pytest.mark.parametrize(("column", "label"), [("m_h", "$m_{h}$"), ("rank", "rank $r$"), ("width", "width")])
def test_a_keyword_gets_its_symbol(column, label):
    ax = empirical.overlay(TABLE.rename(columns={"n": column}), x=column, y="loss", ax=Figure().subplots())
    assert ax.get_xlabel() == label


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("groups", [2, 8])
def test_the_legend_covers_no_point_and_stays_in_the_figure(layout, groups):
    table = pd.concat(runs(np.ones_like, noise=1, seed=k).assign(model=k) for k in range(groups))
    figure = Figure(figsize=(4, 3.2), layout=layout)
    ax = empirical.overlay(table, x="n", y="loss", by="model", ax=figure.subplots())
    figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert not box.count_contains(ax.transData.transform(table[["n", "loss"]].to_numpy()))
    assert figure.bbox.padded(1).count_contains(box.corners()) == 4


def test_every_result_draws_its_measurements():
    options = {"table": TABLE[TABLE.seed == 0], "x": "n", "y": "loss"}
    for result in (
        empirical.fit(**options),
        empirical.fit(**options, by="seed"),
        empirical.forecast(**options, at=1024),
    ):
        assert result.plot(Figure().subplots()).lines[0].get_ydata() == pytest.approx(options["table"].loss)
    spectrum = empirical.kernel_spectrum(np.kron(np.diag([4.0, 2]), np.ones((8, 8))), centre=False)
    assert spectrum.plot(Figure().subplots()).lines[0].get_ydata() == pytest.approx([2, 1])


def test_results_drawn_on_the_same_axes_take_different_colours():
    ax = Figure().subplots()
    for seed in (0, 1):
        empirical.fit(TABLE, x="n", y="loss", where={"seed": seed}).plot(ax)
    assert len({line.get_color() for line in ax.lines}) == 2


def test_separate_fits_in_one_figure_each_get_their_curve():
    fits = {name: empirical.fit(TABLE, x="n", y="loss", form=name) for name in ("power", "power-floor")}
    labels = [line.get_label() for line in empirical.plot_fit(fits).axes[0].lines]
    assert sum(label.startswith("fit: ") for label in labels) == 2


def test_a_group_without_rows_is_left_out_of_a_plot():
    table = pd.concat([TABLE.assign(model="a"), TABLE.assign(model="b", loss=np.nan)])
    ax = empirical.forecast(table, x="n", y="loss", by="model", at=1e4).plot(Figure().subplots())
    assert ax.get_legend_handles_labels()[1] == ["model = a", "forecast (95%)"]
