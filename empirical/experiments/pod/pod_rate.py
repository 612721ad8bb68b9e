"""Does a trained Transformer's error fall with its head dimension at the rate that the POD predicts?"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import empirical
from bounds import Bound, approximation
from empirical.experiments.pod.rate_settings import MAX_STACK_BYTES, SHARED, Settings, member_bytes, runs
from empirical.experiments.runner.definition import Experiment, Plot, Summary
from empirical.experiments.runner.findings import finding, one_curve_for_all
from empirical.sweeps.job import Job, Metrics, Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from empirical.fitting import Fit


def _train(batch: list[Run], job: Job) -> list[Metrics]:
    from empirical.experiments.pod.training import train_pod

    size = max(1, MAX_STACK_BYTES // max(map(member_bytes, batch)))
    results: list[Metrics] = []

    def progress(fraction: float) -> None:
        job.progress((len(results) + fraction * min(size, len(batch) - len(results))) / len(batch))

    for start in range(0, len(batch), size):
        results += train_pod(batch[start : start + size], device=job.device, progress=progress)
    return results


def _cost(run: Run) -> float:
    """From timings: a head dimension of 16 costs twice what the smallest does."""
    return run["steps"] * run["batch"] * run["N"] * (run["m_FF"] + 32) * (1 + run["m_h"] / 16)


def _theory(settings: Settings, alpha: float, rank: int) -> tuple[Bound, Bound]:
    """The prediction and the explicit bound, in m_h alone."""
    tail = approximation.pod_tail_finite.expr
    # On the diagonal a mode is sin(2πku), of mean square 1/2. The values are ±1, and F is the identity.
    tied = {"N": settings.N, "tail": tail, "diagonal": tail / 2}
    spectrum = {"alpha": alpha, "C": settings.C, "target_rank": rank}
    return (
        approximation.pod_linearised.given(value_variance=1, **tied).given(**spectrum),
        approximation.pod_mean_square.given(K_F=1, R_f=2, **tied).given(**spectrum),
    )


def _finished(table: DataFrame) -> DataFrame:
    """The runs that did not diverge. Where all did, the table has no errors at all."""
    return table.reindex(columns=list({*table.columns, "mse", "truncation_mse"})).dropna(subset="mse")


def _select(table: DataFrame, settings: Settings, alpha: float, rank: int, widths: Any) -> DataFrame:
    """The runs on one target at the widest feed-forward network."""
    target = (table["alpha"] == alpha) & (table["target_rank"] == rank)
    return table[target & (table["m_FF"] == settings.m_FF[-1]) & table["m_h"].isin(widths)]


def _training_floor(table: DataFrame, settings: Settings, alpha: float) -> float:
    """What training leaves where the model could match its target exactly. NaN where it cannot."""
    widths = [width for width in settings.fitted_widths if width >= settings.floor_rank][-1:]
    return float(_select(table, settings, alpha, settings.floor_rank, widths)["mse"].median())


def _fit_alpha(table: DataFrame, settings: Settings, alpha: float, *, cutoff: bool) -> Fit | None:
    """With the cut-off the floor is the measured one. Without it, the floor is fitted."""
    widths = [width for width in settings.fitted_widths if width < settings.rank]
    rows = _select(table, settings, alpha, settings.rank, widths)
    if rows.empty:
        return None
    known: dict[str, Any] = {}
    if cutoff:
        floor = _training_floor(table, settings, alpha)
        # A floor above some measured error cannot be one, and then it is fitted too.
        usable = floor < rows.groupby("m_h")["mse"].mean().min()
        known = {"target_rank": settings.rank, "floor": floor if usable else None}
    return empirical.fit(rows, x="m_h", y="mse", form="pod", error="mse", holdout=0, **known)


def _fit_beta(table: DataFrame, settings: Settings, alpha: float) -> Fit | None:
    """The theorem's β is a rate of the error's size, not of its square, so the root is fitted."""
    narrow = _sweep_over_m_FF(table, settings).query("m_FF < @settings.m_FF[-1]")
    rows = narrow[(narrow["alpha"] == alpha) & (narrow["m_h"] == settings.m_h[-1])]
    if rows.empty:
        return None
    return empirical.fit(
        rows.assign(rmse=rows["mse"] ** 0.5), x="m_FF", y="rmse", form="power", holdout=0, advice=False
    )


def _sweep_over_m_FF(table: DataFrame, settings: Settings) -> DataFrame:
    return table[(table["target_rank"] == settings.rank) & table["m_h"].isin(settings.m_h)]


def _alpha_row(table: DataFrame, settings: Settings, alpha: float) -> dict[str, Any]:
    from empirical.estimation.alpha.result import with_method_error

    def values(fit: Fit | None, *names: str) -> dict[str, Any]:
        known = vars(fit) if fit else {"reliable": False, "warnings": ["no run below the rank finished"]}
        return {name: known.get(name) for name in ("alpha", "alpha_interval", *names, "reliable", "warnings")}

    row = values(_fit_alpha(table, settings, alpha, cutoff=True), "exponent", "exponent_interval")
    if left_out := [width for width in settings.m_h if width not in settings.fitted_widths]:
        row["warnings"].append(f"m_h = {left_out} is not fitted: raise m_FF to twice the largest m_h")
    blind = values(_fit_alpha(table, settings, alpha, cutoff=False))
    if blind["alpha"] is not None:
        blind["alpha_interval"] = with_method_error(blind["alpha"], blind["alpha_interval"])
    return {
        "true_alpha": alpha,
        **row,
        "training_floor": _training_floor(table, settings, alpha),
        **{f"{name}_without_cutoff": value for name, value in blind.items()},
    }


def _beta_row(fit: Fit, alpha: float) -> dict[str, Any]:
    return {
        "true_alpha": alpha,
        "beta_ff": fit.exponent,
        "beta_ff_interval": fit.exponent_interval,
        "reliable": fit.reliable,
        "warnings": fit.warnings,
    }


def _error_rows(table: DataFrame, settings: Settings) -> list[dict[str, Any]]:
    """Measurement beside theory, for every target and every width below its rank."""
    rows = []
    wide = table[(table["m_FF"] == settings.m_FF[-1]) & (table["m_h"] < table["target_rank"])]
    for (alpha, rank), own in wide.groupby(["alpha", "target_rank"]):
        prediction, bound = _theory(settings, alpha, rank)
        rows += [
            {
                "alpha": alpha,
                "target_rank": rank,
                "m_h": m_h,
                "mse": cell["mse"].mean(),
                "largest_mse": cell["mse"].max(),
                "truncation_mse": cell["truncation_mse"].mean(),
                "largest_truncation_mse": cell["truncation_mse"].max(),
                "prediction": float(prediction(m_h=m_h)),
                "bound": float(bound(m_h=m_h)),
            }
            for m_h, cell in own.groupby("m_h")
        ]
    return rows


def _estimate_text(row: dict[str, Any], name: str, suffix: str = "") -> str:
    value = row[name + suffix]
    if value is None or math.isnan(value):
        return "no estimate"
    low, high = row[f"{name}_interval{suffix}"]
    interval = f" ({low:.3f} to {high:.3f})" if math.isfinite(high) else ""
    return f"{value:.3f}{interval}" + ("" if row["reliable" + suffix] else ", unreliable")


def _summarise(table: DataFrame, settings: Settings) -> Summary:
    table = _finished(table)
    fits = [_alpha_row(table, settings, alpha) for alpha in settings.alpha]
    beta_fits = {alpha: _fit_beta(table, settings, alpha) for alpha in settings.alpha}
    betas = [_beta_row(fit, alpha) for alpha, fit in beta_fits.items() if fit]
    errors = _error_rows(table, settings)
    findings = [
        finding(quantity, row["true_alpha"], _estimate_text(row, "alpha", suffix))
        for quantity, suffix in (("α", ""), ("α, cut-off not used", "_without_cutoff"))
        for row in fits
    ]
    # A narrow network loses the modes above its band, so its floor is again a tail of the spectrum.
    findings += [
        finding(
            f"beta_ff at α = {row['true_alpha']:g}", row["true_alpha"] - 0.5, _estimate_text(row, "beta_ff")
        )
        for row in betas
    ]
    if errors:
        ratios = [row["mse"] / row["prediction"] for row in errors]
        findings += [
            finding("error ÷ prediction", 1, f"{min(ratios):.3g} to {max(ratios):.3g}"),
            *one_curve_for_all("error", errors, "mse", "m_h"),
            finding(
                "largest truncation error ÷ explicit bound",
                "at most 1",
                max(row["largest_truncation_mse"] / row["bound"] for row in errors),
            ),
        ]
    rank = settings.small_rank
    at_rank = _select(table, settings, settings.small_rank_alpha, rank, [rank])
    if not at_rank.empty:
        findings.append(
            finding(f"error at m_h = {rank} on a target of rank {rank}", 0, at_rank["mse"].mean())
        )
    estimated, true = (
        ", ".join(f"{row[name] or math.nan:.3g}" for row in fits) for name in ("alpha", "true_alpha")
    )
    return {
        "headline": f"α = {estimated} from the errors of trained heads, on targets made with α = {true}",
        "findings": findings,
        "fits": fits,
        "feed_forward_fits": betas,
        "errors": errors,
    }


def _draw_rate(table: DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    from empirical.experiments.pod.rate_figures import Sweep, rate_figure

    table = _finished(table)
    if table.empty:
        return None

    def sweep(alpha: float, rank: int, widths: Any) -> Sweep:
        return Sweep(
            alpha, rank, _select(table, settings, alpha, rank, widths), *_theory(settings, alpha, rank)
        )

    return rate_figure(
        [sweep(alpha, settings.rank, settings.m_h) for alpha in settings.alpha],
        [_fit_alpha(table, settings, alpha, cutoff=True) for alpha in settings.alpha],
        sweep(settings.small_rank_alpha, settings.small_rank, settings.small_rank_widths),
    )


def _draw_feed_forward(table: DataFrame, settings: Settings, summary: Summary) -> Figure | None:
    from empirical.experiments.pod.rate_figures import feed_forward_figure

    if not summary["feed_forward_fits"]:
        return None
    table = _finished(table)
    fits = [_fit_beta(table, settings, alpha) for alpha in settings.alpha]
    return feed_forward_figure(settings.alpha, _sweep_over_m_FF(table, settings), fits)


EXPERIMENT = Experiment(
    name="pod-rate",
    question="Does a trained Transformer's error fall with its head dimension as the POD spectrum predicts?",
    version=1,
    settings=Settings,
    presets={
        "tiny": {
            "alpha": 1.0,
            "m_h": (1, 2, 3, 4, 6),
            "m_FF": 16,
            "steps": 60,
            "test_sequences": 128,
            "seeds": 1,
        },
        "demo": {"alpha": (0.75, 1.0, 1.5), "steps": 1000, "seeds": 3},
        "paper": {"m_FF": (12, 16, 24, 32, 64), "steps": 3000, "seeds": 5},
    },
    runs=runs,
    train=_train,
    summarise=_summarise,
    plots=[
        Plot(
            "pod-rate",
            "One-layer Transformers trained on attention targets whose POD singular values are C·k^−α. "
            "Points are means over seeds, and bars their range. The prediction and the bound have no fitted "
            "constant. The truncation error is that of the target itself, cut to rank m_h, on the same "
            "held-out sequences. The bound is on that error, and promises nothing of training. "
            "Titles give α as fitted to the points, with its 95% interval; the fit knows "
            "where the spectrum ends, and takes its floor from separate runs on a target that the model can "
            "match. The feed-forward units are sinusoids and the value path starts at the identity, so that "
            "only the head dimension limits the error. What is left past the rank, in the last panel, is "
            "training's floor.",
            _draw_rate,
        ),
        Plot(
            "pod-feed-forward",
            "Left: once the head is wide enough for all the modes that the feed-forward network can express, "
            "the error stops falling. Right: that floor against the feed-forward width, and a power law. "
            "The rate β belongs to these sinusoidal units, and is not that of other networks.",
            _draw_feed_forward,
        ),
    ],
    stack_by=lambda run: tuple(run[name] for name in SHARED),
    max_stack=32,
    cost=_cost,
)
