"""`tbounds heads`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from empirical.cli.output import JsonFlag, emit


def heads(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A Hugging Face NAME[@REVISION], or a folder.")
    ],
    text: Annotated[Path, Option(metavar="FILE", help="Text like that which the model will read.")],
    part: Annotated[str, Option(metavar="keys|values", help="What to narrow.")] = "keys",
    m_h: Annotated[
        float | None, Option("--m-h", help="The mean dimension of the cut that is saved. Default: half.")
    ] = None,
    loss: Annotated[
        float | None, Option(help="In place of --m-h: the cost allowed, in nats a token.")
    ] = None,
    length: Annotated[int, Option(help="Tokens in a sequence. Use the length that the model will see.")] = 64,
    sample: Annotated[
        int | None, Option(help="The most sequences to use. Default: 192 of 64 tokens.")
    ] = None,
    seed: Annotated[int, Option(help="Of the choice of sequences and the random gradients.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the tables, the figure and the cut here.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find which rank each head needs, and what narrower heads cost.

    Example: tbounds heads distilbert/distilgpt2 --text sample.txt --out heads
    """
    from bounds import InputError
    from empirical.inputs.numbers import POSITIVE

    POSITIVE.check_if_given(m_h=m_h, loss=loss)
    if m_h is not None and loss is not None:
        raise InputError("give either --m-h or --loss")
    if out and out.is_file():
        raise InputError(f"--out must name a folder, and {out} is a file")
    from empirical.heads.ranks import head_ranks

    options: dict[str, Any] = {"part": part, "sample": sample, "length": length, "seed": seed}
    found = head_ranks(model, text, **options)
    ranks = found.ranks(found.dimension / 2 if m_h is None and loss is None else m_h, loss=loss)
    mean = float(ranks["rank"].mean())
    cut = {"m_h": mean, "measured": found.measure(mean), "ranks": ranks["rank"].tolist()}
    data = {"model": model, **found.to_dict(), "cut": cut}
    if out:
        from empirical.figures import style
        from empirical.store.atomic import write_atomically, write_json

        write_json(out / "heads.json", data)
        write_atomically(out / "curve.csv", found.curve.to_csv(index=False))
        write_atomically(out / "ranks.csv", ranks.to_csv(index=False))
        found.save(out / "cut.safetensors", mean)
        style.save(found.plot(m_h=mean).figure, out / "heads")  # type: ignore[arg-type]
    summary = (
        f"At a mean dimension of {mean:.4g}, ranks run from {ranks['rank'].min()} to {ranks['rank'].max()} "
        f"and the measured cost is {cut['measured']:.3g}."
    )
    emit(as_json, data, f"{found!r}\n{summary}")
