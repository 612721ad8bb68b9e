"""`tbounds alpha`."""

from pathlib import Path
from typing import Annotated

import typer

from empirical.cli.output import JsonFlag, check_suffix, emit, flags_for
from empirical.cli.run import DeviceOption


def alpha(
    context: typer.Context,
    data: Annotated[
        Path, typer.Argument(metavar="DATA.npz", help="As numpy.savez(path, X=X, y=y) writes it.")
    ],
    x: Annotated[str, typer.Option("--x", metavar="NAME", help="The sequences: (n, N, d) or (n, N).")] = "X",
    y: Annotated[
        str, typer.Option("--y", metavar="NAME", help="The labels: (n, N), (n, N, k), (n,) or (n, k).")
    ] = "y",
    mask: Annotated[
        str | None,
        typer.Option(
            "--mask", metavar="NAME", help="(n, N), true on real tokens. By default mask, if the file has it."
        ),
    ] = None,
    tokens: Annotated[
        bool | None, typer.Option(help="The sequences hold token ids. Needed if they are whole numbers.")
    ] = None,
    classes: Annotated[
        bool | None,
        typer.Option(help="The labels are classes or their probabilities. Needed if they are whole numbers."),
    ] = None,
    independent: Annotated[
        bool, typer.Option("--independent", help="Vouch that every sequence is a draw of its own.")
    ] = False,
    measure: Annotated[str, typer.Option(help="The error to fit: held-out or train.")] = "held-out",
    m_h: Annotated[
        str | None,
        typer.Option("--m-h", "--m_h", metavar="LIST", help="Head dimensions. By default 1,2,4,8,16,24."),
    ] = None,
    m_FF: Annotated[int, typer.Option("--m-ff", "--m_FF", help="Feed-forward units.")] = 96,
    H: Annotated[int, typer.Option("--heads", help="Heads, each of dimension m_h.")] = 1,
    L: Annotated[int, typer.Option("--layers", help="Attention layers.")] = 1,
    channels: Annotated[int, typer.Option(help="Value channels of each head.")] = 4,
    positions: Annotated[bool, typer.Option(help="Learn position codes.")] = True,
    sinusoids: Annotated[
        bool, typer.Option(help="Make two thirds of the feed-forward units sinusoids.")
    ] = True,
    seeds: Annotated[int, typer.Option(help="Models for each head dimension.")] = 3,
    first_seed: Annotated[int, typer.Option(help="The first of their seeds.")] = 0,
    steps: Annotated[
        int | None, typer.Option(help="Steps of Adam. By default 1,000, doubled while training is the limit.")
    ] = None,
    max_steps: Annotated[int, typer.Option(help="Where that doubling ends.")] = 8000,
    batch: Annotated[
        int | None, typer.Option(help="Sequences in each step. By default 32 or 64, or more with --tokens.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="The largest learning rate. By default searched.")
    ] = None,
    target_rank: Annotated[int | None, typer.Option(help="Where the spectrum ends, if known.")] = None,
    floor: Annotated[float | None, typer.Option(help="The error that label noise leaves, if known.")] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The figure: .png, .pdf or .svg. By default DATA-alpha.png, here."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Store each model's errors here, so as to resume.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(help="Worker processes. By default one for each core with --out, or else 1.")
    ] = None,
    device: DeviceOption = "cpu",
    as_json: JsonFlag = False,
) -> None:
    """Estimate α from a data set, by training over head dimensions.

    The errors are fitted and drawn. The estimate is marked unreliable where something other than the head
    dimension limits them.
    """
    import empirical
    from bounds import InputError
    from empirical.estimation.alpha.npz import read_mask, read_npz

    plot = plot or Path(f"{data.stem}-alpha.png")
    check_suffix("--plot", plot)
    try:
        widths = None if m_h is None else [int(width) for width in m_h.split(",")]
    except ValueError as error:
        raise InputError(f"--m-h takes whole numbers with commas between, not {m_h!r:.60}") from error
    arrays = read_npz(data, x, y)
    flags = flags_for(empirical.estimate_alpha, context, mask=read_mask(data, mask), m_h=widths)
    estimate = empirical.estimate_alpha(*arrays, **flags)

    from empirical.figures import style

    # The answer goes out first: a figure that cannot be written must not cost the training.
    emit(as_json, {**estimate.to_dict(), "plot": plot}, f"{estimate!r}\nFigure: {plot}")
    figure, (ax,) = style.new_figure(panel=(5.2, 4.2))
    estimate.plot(ax)
    style.save_as(figure, plot)
