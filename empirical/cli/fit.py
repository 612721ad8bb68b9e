"""`tbounds fit`: the exponent of a curve in a user's own table."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from bounds import InputError
from empirical.cli.output import JsonFlag, check_suffix, emit, flags_for

if TYPE_CHECKING:
    from empirical.fitting import Fit
    from empirical.fitting.describe import Line

_FORMS = "power, power-floor (the default), power-ceiling, shifted, broken, product or pod."


def _option(metavar: str, description: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=description, show_default=False)


def fit(
    context: Context,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Tables or logs, or a folder of them.")],
    x: Annotated[list[str], _option("COLUMN", "The sizes. Repeat it for a sum or product of powers.", "--x")],
    y: Annotated[list[str], _option("COLUMN", "The errors. Repeat it for a column per fold.", "--y")],
    form: Annotated[str, _option("FORM", _FORMS)] = "power-floor",
    error: Annotated[str | None, _option("mse|rmse|mae", "What y is, for the pod form.")] = None,
    residuals: Annotated[str, _option("log|relative|raw", "What is squared. Default: log.")] = "log",
    huber: Annotated[float | None, _option("DELTA", "Use Huber's loss beyond this residual.")] = None,
    tie_exponents: Annotated[bool, Option("--tie-exponents", help="One exponent for every --x.")] = False,
    floor: Annotated[float | None, _option("VALUE", "The floor or ceiling, if it is known.")] = None,
    target_rank: Annotated[int | None, _option("RANK", "Where the spectrum ends, for the pod form.")] = None,
    seed_column: Annotated[str | None, _option("COLUMN", "The seeds. Default: a column 'seed'.")] = None,
    reached: Annotated[str | None, _option("COLUMN", "False where y is only a lower limit.")] = None,
    by: Annotated[list[str] | None, _option("COLUMN", "Fit each group on its own.")] = None,
    where: Annotated[list[str] | None, _option("COLUMN=VALUE", "Rows to use. Also != < <= > >=.")] = None,
    holdout: Annotated[int | None, _option("COUNT", "Largest sizes that a second fit predicts.")] = None,
    predict: Annotated[list[str] | None, _option("SIZE", "The fit here. For two --x: 1e9,2e10.")] = None,
    forecast: Annotated[list[float] | None, _option("SIZE", "Forecast from the latest points.")] = None,
    target: Annotated[float | None, _option("ERROR", "Give the size that this error needs.")] = None,
    theory: Annotated[list[float] | None, _option("EXPONENT", "A theory's exponent, for each --x.")] = None,
    side: Annotated[str | None, _option("upper|lower|exact", "What --theory is. Default: upper.")] = None,
    bound: Annotated[str | None, _option("NAME", "Compare with, and draw, a catalogue bound.")] = None,
    settings: Annotated[list[str] | None, _option("KEY=VALUE", "A keyword of the bound.", "--set")] = None,
    plot: Annotated[Path | None, _option("FILE", "Draw the fit as .png, .pdf or .svg.")] = None,
    report: Annotated[Path | None, _option("FILE", "Write the figure and the numbers as .html.")] = None,
    name_pattern: Annotated[str | None, _option("REGEX", r"The size in a run's name, as 'w(\d+)'.")] = None,
    take: Annotated[str | None, _option("last|min|all", "Which steps of each run to use.")] = None,
    decimal: Annotated[str | None, _option(".|,", "The decimal mark, if the file leaves it open.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit how fast an error falls, with a 95% interval and a verdict.

    Example: tbounds fit runs.csv --x m_h --y mse --form pod --error mse --plot fit.png
    """
    import bounds
    import empirical
    from empirical.cli.catalogue import parse_keywords
    from empirical.fitting.data.selection import read_along
    from empirical.fitting.forecast_table import forecast_lines
    from empirical.fitting.result import describe

    check_suffix("--plot", plot)
    check_suffix("--report", report, (".html", ".htm"))
    if theory and bound is not None:
        raise InputError("give --theory or --bound, not both")
    if (settings and bound is None) or (side and not theory):
        raise InputError("--set goes with --bound, and --side with --theory")
    if forecast and (len(x) > 1 or reached):
        raise InputError("--forecast takes one --x, and no lower limits from --reached")
    entry = None if bound is None else bounds.get(bound).given(**parse_keywords(settings))
    sizes = [_sizes(text, len(x)) for text in predict or []]

    table = empirical.read_table(
        files, **flags_for(empirical.read_table, context, x=read_along(x, by), y=y[0])
    )
    flags = flags_for(empirical.fit, context, x=x, y=y, floor=None if floor == math.inf else floor)
    result = empirical.fit(table, **flags)
    fits = list(result.values()) if isinstance(result, dict) else [result]
    answers = [
        _answers(one, sizes, target, (theory or None) if entry is None else entry, side) for one in fits
    ]
    forecasts = []
    if forecast:
        ahead = empirical.forecast(table, x=x[0], y=y, at=forecast, floor=floor, where=where, by=by)
        forecasts = list(ahead.values()) if isinstance(ahead, dict) else [ahead]
        for one, (data, more), ahead in zip(fits, answers, forecasts, strict=True):
            data["forecast"] = ahead.to_dict()
            more += [line for line in forecast_lines(ahead) if line[1] not in one.warnings]
    lines = [(one, more) for one, (_, more) in zip(fits, answers, strict=True)]
    if plot or report:
        from empirical.figures import fit_plot, style

        figure = fit_plot.plot_fit(
            result,
            theory=entry if entry and len(x) == 1 else (),
            extend_to=[size[0] for size in sizes],
            forecast=forecasts,
        )
        if plot:
            style.save_as(figure, plot)
        if report:
            fit_plot.write_fit_report(report, figure, lines)
    text = ["\n\n".join(describe(one, more) for one, more in lines)]
    text += [f"wrote {path}" for path in (plot, report) if path]
    emit(as_json, {"fits": [data for data, _ in answers], "plot": plot, "report": report}, "\n".join(text))


def _sizes(text: str, count: int) -> list[float]:
    try:
        sizes = [float(part) for part in text.split(",")]
    except ValueError:
        sizes = []
    if len(sizes) != count:
        raise InputError(f"--predict takes one number per --x, not {text!r}; repeat it for more sizes")
    return sizes


def _answers(
    one: Fit, sizes: list[list[float]], target: float | None, theory: Any, side: str | None
) -> tuple[dict[str, Any], list[Line]]:
    """A fit with what was asked of it, as JSON values and as lines of text."""
    from empirical.fitting.describe import size_name, with_interval

    data: dict[str, Any] = {"predictions": [], "forecast": None, "needed": None, "theory": None}
    lines = []
    for size in sizes:
        value, interval = one.predict(*size), one.predict_interval(*size)
        data["predictions"].append(
            {"size": size if len(size) > 1 else size[0], "value": value, "interval": interval}
        )
        lines.append(("prediction", f"at {size_name(size)}: {with_interval(value, interval)}"))
    if target is not None:
        try:
            needed, interval = one.size_for(target)
            data["needed"] = {"target": target, "size": needed, "interval": interval, "note": None}
            lines.append(("needed", f"for {target:g}, {one.x} = {with_interval(needed, interval)}"))
        except InputError as refusal:  # one group's floor must not cost the user every fit
            data["needed"] = {"target": target, "size": None, "interval": None, "note": str(refusal)}
            lines.append(("needed", str(refusal)))
    if theory is not None:
        comparison = one.against(theory, side=side)
        data["theory"] = comparison.to_dict()
        lines += [("theory", line.strip()) for line in str(comparison).splitlines()]
    return one.to_dict() | data, lines
