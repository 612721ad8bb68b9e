"""Fit one group of rows: estimate the parameters and their intervals, and check reliability."""

from dataclasses import replace
from typing import Any

import numpy as np

from bounds.core.errors import InputError
from empirical.fitting.bent_forms import BrokenCurve, ShiftedCurve
from empirical.fitting.data.mixed import hidden_setting
from empirical.fitting.data.rows import Rows, copied_rows
from empirical.fitting.data.sample import Sample, estimate
from empirical.fitting.data.selection import Selection
from empirical.fitting.data.value_range import perfect_score
from empirical.fitting.forms import Curve, require_separate_sizes, signed_power
from empirical.fitting.options import Options
from empirical.fitting.prediction import FittedCurve, HeldOut, check_held_out
from empirical.fitting.result import Fit
from empirical.fitting.uncertainty import Uncertainty, measure_uncertainty
from empirical.fitting.verdict import Checks, Problem, too_few_sizes


def fit_one(chosen: Selection, options: Options) -> Fit:
    """The Fit of one group's rows."""
    fit = _fit_discounting_copies(chosen, options)
    if fit.reliable or fit.form != "power-ceiling" or fit.residuals != "log":
        return fit
    # Logarithms magnify noise of a fixed size near the ceiling, where it then looks like a bend.
    raw = _fit_discounting_copies(chosen, replace(options, residuals="raw"))
    if raw.reliable and _scatter(raw) < _scatter(fit):
        return replace(
            raw,
            warnings=[*raw.warnings, "raw residuals were used: the noise does not shrink near the ceiling"],
        )
    return fit


def _scatter(fit: Fit) -> float:
    """The norm of the residuals. With y divided by its geometric mean, raw and log norms are comparable."""
    curve, rows = fit._fitted.curve, fit._rows
    sample = Sample.of(rows.x, curve.mirrored(rows.y) / curve.unit, rows.reached, fit.residuals)
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(sample.residuals(curve, fit._fitted.parameters)))


def _fit_discounting_copies(chosen: Selection, options: Options) -> Fit:
    positive = options.residuals != "raw" and options.form != "power-ceiling"
    rows, notes = chosen.usable(positive=positive, target_rank=options.target_rank)
    copies = copied_rows(chosen.table, rows)
    if not copies.any():
        return _fit_rows(chosen, rows, options, notes)
    # Equal measurements may be real, so they keep their weight. But they are no evidence about the noise.
    notes.append(f"{copies.sum()} row(s) are exact copies of others, and do not count towards the verdict")
    distinct = replace(chosen, table=chosen.table.iloc[rows.positions[~copies]])
    judged = _fit_discounting_copies(distinct, replace(options, holdout=0))
    fit = _fit_rows(chosen, rows, options, notes)
    warnings = [*judged.warnings[: len(judged.flags)], *fit.warnings[len(fit.flags) :]]
    return replace(fit, reliable=judged.reliable, flags=judged.flags, warnings=warnings)


def _fit_rows(chosen: Selection, rows: Rows, options: Options, notes: list[str]) -> Fit:
    roles, options = chosen.roles, options.suited_to(rows.y, chosen.roles.y)
    if options.form == "pod" and (rows.x < 1).any():
        raise InputError(f"a head dimension is at least 1, but {roles.x[0]!r} is {rows.x.min():g} in a row")
    curve = options.curve(rows.x, rows.y)
    names = roles.size_names
    if options.form == "product":
        require_separate_sizes(rows.x, names)
    fitted = FittedCurve(curve, np.full(curve.shape_count + curve.term_count + 1, np.nan), Uncertainty())
    held_out: tuple[HeldOut, ...] = ()

    with np.errstate(all="ignore"):
        sample = Sample.of(rows.x, curve.mirrored(rows.y) / curve.unit, rows.reached, options.residuals)
        problems = list(filter(None, [too_few_sizes(curve, sample, names)]))
        if sample.measured.sum() >= curve.free_count and curve.spans.all():
            fitted, found, held_out = _fit_and_judge(curve, sample, rows, options, names, notes)
            problems += found
            residuals = sample.residuals(curve, fitted.parameters)
            mixed = hidden_setting(chosen.table, roles, rows, sample.cell, residuals)
            if mixed:
                problems.insert(0, ("mixed settings", mixed))  # the likely cause of the others
        estimates = _estimates(fitted, several=len(names) > 1) | _shift_or_break(fitted)
    notes += _warn_above_maximum(fitted, estimates["floor"], roles.y, rows.y)

    return Fit(
        form=options.form,
        x=names if len(names) > 1 else names[0],
        y=str(roles.y),
        group=chosen.group,
        **estimates,
        error=options.error if curve.pod else None,
        residuals=options.residuals,
        reliable=not problems,
        flags=[flag for flag, _ in problems],
        warnings=[*(f"{flag}: {reason}" for flag, reason in problems), *notes],
        rows=len(rows.y),
        sizes=len(sample.sizes),
        seeds=None if rows.seeds is None else int(rows.seeds.max(initial=-1)) + 1,
        lower_limits=int(np.sum(~rows.reached)),
        left_out=chosen.left_out | rows.left_out,
        held_out=held_out,
        _fitted=fitted,
        _rows=rows,
    )


def _fit_and_judge(
    curve: Curve, sample: Sample, rows: Rows, options: Options, names: list[str], notes: list[str]
) -> tuple[FittedCurve, list[Problem], tuple[HeldOut, ...]]:
    """Remarks that do not make the fit unreliable are added to ``notes``."""
    huber = options.huber
    if huber is not None and options.residuals == "raw":
        huber /= curve.unit
    plain = estimate(curve, sample, None)
    solution = plain if huber is None else estimate(curve, sample, huber, plain.parameters)
    uncertainty = measure_uncertainty(curve, solution, rows.seeds)
    fitted = FittedCurve(curve, solution.parameters, uncertainty, relative=options.residuals != "raw")
    may_grow = options.form in ("power", "broken", "product")
    checks = Checks(curve, solution, plain, fitted.uncertainty, names, may_grow=may_grow)
    held_out = check_held_out(fitted, sample, rows.seeds, huber, options.holdout)
    if options.holdout and not held_out:
        notes.append(f"holding out {options.holdout} size(s) leaves too few to fit, so none was held out")
    if solution.outliers:
        notes.append(f"Huber's loss treated {solution.outliers} row(s) as outliers")
    return fitted, list(dict(checks.problems()).items()), held_out


def _warn_above_maximum(fitted: FittedCurve, limit: float, column: object, y: np.ndarray) -> list[str]:
    """Warn if the fitted curve would take a proportion, such as an accuracy, above its maximum."""
    if fitted.curve.mirror is None:
        perfect = perfect_score(column, y)
        if fitted.parameters[0] < 0 and np.isfinite(perfect):
            return [f"this curve grows past {perfect:g}, which {column!r} cannot; 'power-ceiling' levels off"]
    elif fitted.curve.fits_floor and limit > 1 and 0 <= y.min() <= y.max() <= 1:
        return [f"the fitted ceiling is above 1: if {column!r} is a proportion, give 1 as the floor"]
    return []


def _shift_or_break(fitted: FittedCurve) -> dict[str, Any]:
    """The shift of the shifted form, or the break and first exponent of the broken form, with intervals."""
    curve, parameters = fitted.curve, fitted.parameters
    half = fitted.uncertainty.half_widths(np.eye(len(parameters)))
    spread = parameters[:, None] + np.nan_to_num(half[:, None] * [0, -1, 1], posinf=np.inf, neginf=-np.inf)
    found = {}
    if isinstance(curve, ShiftedCurve):
        found = {"shift": curve.shift(spread[1])}
    elif isinstance(curve, BrokenCurve):
        found = {"exponent_before": spread[1], "break_size": curve.centres * np.exp(spread[2])}
    values = {name: float(three[0]) for name, three in found.items()}
    return values | {f"{name}_interval": tuple(three[1:].tolist()) for name, three in found.items()}


def _estimates(fitted: FittedCurve, *, several: bool) -> dict[str, Any]:
    """The parameters and their intervals in the units of the table."""
    curve, parameters, uncertainty = fitted.curve, fitted.parameters, fitted.uncertainty
    count, columns = curve.decay_count, len(curve.centres)
    gradients = np.eye(len(parameters))
    half = uncertainty.half_widths(gradients)
    intervals = np.column_stack([parameters - half, parameters + half])
    errors = uncertainty.textbook_errors(gradients[:count])

    def per_column(values: np.ndarray) -> Any:
        entries = np.broadcast_to(values, (columns, *values.shape[1:])).tolist()
        entries = [tuple(entry) if isinstance(entry, list) else entry for entry in entries]
        return entries if several else entries[0]

    floors = np.clip([parameters[-1], *intervals[-1]], *curve.floor_range)
    floors = floors if curve.fits_floor else np.full(3, curve.floor_range[0])
    floor, *floor_interval = curve.mirrored(curve.unit * signed_power(floors, curve.power)).tolist()
    alpha, *alpha_interval = ((np.array([parameters[0], *intervals[0]]) + 1) / 2).tolist()
    amplitudes = curve.amplitudes(parameters)
    return {
        "exponent": per_column(curve.power * parameters[:count]),
        "exponent_interval": per_column(curve.power * intervals[:count]),
        "standard_error": per_column(curve.power * errors),
        "amplitude": per_column(amplitudes) if len(amplitudes) == columns else float(amplitudes[0]),
        "floor": floor,
        "floor_interval": tuple(sorted(floor_interval)) if curve.fits_floor else None,
        "alpha": alpha if curve.pod else None,
        "alpha_interval": tuple(alpha_interval) if curve.pod else None,
    }
