"""Fit one group of rows: estimate the parameters and their intervals, and check reliability."""

from dataclasses import replace
from typing import Any

import numpy as np

from empirical.fitting.data.mixed import hidden_setting
from empirical.fitting.data.rows import Rows
from empirical.fitting.data.value_range import perfect_score
from empirical.fitting.forms import signed_power
from empirical.fitting.options import Options
from empirical.fitting.other_forms import curve_for
from empirical.fitting.prediction import check_held_out
from empirical.fitting.result import Fit
from empirical.fitting.sample import Sample
from empirical.fitting.solution import Solution, estimate
from empirical.fitting.verdict import problems, too_few_sizes


def fit_one(rows: Rows, options: Options) -> Fit:
    """The Fit of one group's rows."""
    with np.errstate(all="ignore"):
        fit = _fit(rows, options)
        if fit.reliable or fit.form != "power-ceiling" or fit.residuals != "log":
            return fit
        # Logarithms magnify noise of a fixed size near the ceiling, where it then looks like a bend.
        raw = _fit(rows, replace(options, residuals="raw"))
        if raw.reliable and _scatter(raw) < _scatter(fit):
            raw.warnings.append("raw residuals were used: the noise does not shrink near the ceiling")
            return raw
    return fit


def _scatter(fit: Fit) -> float:
    """The norm of the residuals. With y divided by its geometric mean, raw and log norms are comparable."""
    curve = fit._fitted.curve
    return float(np.linalg.norm(Sample.of(curve, fit._rows).residuals(curve, fit._fitted.parameters)))


def _solve(rows: Rows, options: Options) -> tuple[Solution, Sample]:
    """The solution, which is NaN if the sizes are too few to determine it, and the sample as measured."""
    curve = curve_for(options, rows)
    sample = Sample.of(curve, rows)
    unknown = Solution(curve, np.full(curve.shape_count + curve.term_count + 1, np.nan), sample)
    return estimate(curve, sample) if unknown.determined else unknown, sample


def _verdict(rows: Rows, solution: Solution, sample: Sample) -> dict[str, str]:
    """The reason for each flag that is raised."""
    names = rows.roles.size_names
    found = [too_few_sizes(solution, names)]
    if solution.determined:
        mixed = hidden_setting(rows, sample.cell, sample.residuals(solution.curve, solution.parameters))
        # Mixed settings come first, as the likely cause of the others.
        found = [("mixed settings", mixed) if mixed else None, *found, *problems(solution, names)]
    return dict(filter(None, found))


def _fit(rows: Rows, options: Options) -> Fit:
    solution, sample = _solve(rows, options)
    curve, names, notes = solution.curve, rows.roles.size_names, list(rows.notes)
    copies = rows.copies.sum()
    if copies:
        # Equal measurements may be real, so they keep their weight. But they are no evidence about the noise.
        notes.append(f"{copies} row(s) are exact copies of others, and do not count towards the verdict")
        distinct = rows.without(rows.copies, "they are copies")
        verdict = _verdict(distinct, *_solve(distinct, options))
    else:
        verdict = _verdict(rows, solution, sample)
    held_out = check_held_out(solution, sample) if solution.determined else ()
    if options.holdout and not held_out:
        notes.append(f"holding out {options.holdout} size(s) leaves too few to fit, so none was held out")
    if solution.outliers:
        notes.append(f"Huber's loss treated {solution.outliers} row(s) as outliers")
    estimates = _estimates(solution)
    notes += _warn_above_maximum(solution, estimates["floor"], rows.roles.y, rows.y)
    return Fit(
        form=options.form,
        x=names if len(names) > 1 else names[0],
        y=str(rows.roles.y),
        group=rows.group,
        **estimates,
        error=curve.options.error if curve.pod else None,
        residuals=curve.options.residuals,
        reliable=not verdict,
        flags=list(verdict),
        warnings=[*(f"{flag}: {reason}" for flag, reason in verdict.items()), *notes],
        rows=len(rows.y),
        sizes=len(sample.sizes),
        seeds=None if rows.seeds is None else int(rows.seeds.max(initial=-1)) + 1,
        lower_limits=int(np.sum(~rows.reached)),
        left_out=dict(rows.left_out),
        held_out=held_out,
        _fitted=solution,
        _rows=rows,
    )


def _warn_above_maximum(fitted: Solution, limit: float, column: object, y: np.ndarray) -> list[str]:
    """Warn if the fitted curve would take a proportion, such as an accuracy, above its maximum."""
    if fitted.curve.mirror is None:
        perfect = perfect_score(column, y)
        if fitted.parameters[0] < 0 and np.isfinite(perfect):
            return [f"this curve grows past {perfect:g}, which {column!r} cannot; 'power-ceiling' levels off"]
    elif fitted.curve.fits_floor and limit > 1 and 0 <= y.min() <= y.max() <= 1:
        return [f"the fitted ceiling is above 1: if {column!r} is a proportion, give 1 as the floor"]
    return []


def _estimates(solution: Solution) -> dict[str, Any]:
    """The parameters and their intervals in the units of the table."""
    curve, parameters, uncertainty = solution.curve, solution.parameters, solution.uncertainty
    count, columns = curve.decay_count, len(curve.centres)
    gradients = np.eye(len(parameters))
    half = uncertainty.half_widths(gradients)
    spread = np.column_stack([parameters, parameters - half, parameters + half])

    def per_column(values: np.ndarray) -> Any:
        entries = np.broadcast_to(values, (columns, *values.shape[1:])).tolist()
        entries = [tuple(entry) if isinstance(entry, list) else entry for entry in entries]
        return entries if columns > 1 else entries[0]

    floors = np.clip(spread[-1], *curve.floor_range) if curve.fits_floor else np.array(curve.floor_range)
    floor, *floor_interval = curve.mirrored(curve.unit * signed_power(floors, curve.power)).tolist()
    amplitudes = curve.amplitudes(parameters).tolist()
    found = {
        "exponent": per_column(curve.power * parameters[:count]),
        "exponent_interval": per_column(curve.power * spread[:count, 1:]),
        "standard_error": per_column(curve.power * uncertainty.standard_errors(gradients[:count])[0]),
        "amplitude": amplitudes if len(amplitudes) > 1 else amplitudes[0],
        "floor": floor,
        "floor_interval": tuple(sorted(floor_interval)) if curve.fits_floor else None,
        "alpha": None,
        "alpha_interval": None,
    }
    for name, values in curve.own_estimates(spread).items():
        found |= {name: values[0].item(), f"{name}_interval": tuple(values[1:].tolist())}
    return found
