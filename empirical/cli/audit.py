"""`tbounds audit`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from empirical.cli.output import JsonFlag, emit, flags_for, pairs


def audit(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A Hugging Face NAME[@REVISION], a folder, or a weights file."),
    ],
    text: Annotated[
        Path | None, Option(metavar="FILE", help="Sample text, to measure how much of each head is used.")
    ] = None,
    inputs: Annotated[
        Path | None, Option(metavar="FILE.npy", help="Sample token ids, images or vectors, in place of text.")
    ] = None,
    start: Annotated[
        str | None, Option(metavar="MODEL", help="The pretrained model. Bounds charge only for the change.")
    ] = None,
    tolerance: Annotated[float, Option(help="The relative change allowed in a cut head's output.")] = 0.1,
    n: Annotated[float, Option("--n", help="Training sequences at which the risk bounds are given.")] = 1e9,
    N: Annotated[
        int | None, Option("--length", help="N, the longest sequence. Default: the model's limit.")
    ] = None,
    B_x: Annotated[
        float | None, Option("--input-norm", help="B_x, the largest norm of an input vector or image patch.")
    ] = None,
    delta: Annotated[float, Option(help="The failure probability of the train-test gap.")] = 0.05,
    layout: Annotated[
        str | None,
        Option(metavar="NAME|FILE.json", help="A family such as gpt2 or llama, or your own layout."),
    ] = None,
    H: Annotated[
        int | None, Option("--heads", help="The number of heads, if no configuration has it.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="What the weights do not show, such as activation=gelu."),
    ] = None,
    check: Annotated[
        bool | None,
        Option(
            "--check/--no-check",
            help="Compare the rebuilt forward pass with the real model's, which loads the whole model. "
            "Default: only with sample inputs.",
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write an HTML report and audit.json here.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Give a trained Transformer's norms, ranks, spectra and bounds.

    Example: tbounds audit distilbert/distilgpt2 --text sample.txt --out audit
    """
    given = {name: _value(text) for name, text in pairs(settings).items()}
    from empirical import audits

    done = audits.audit(model, **flags_for(audits.audit, context, settings=given))
    emit(as_json, done.to_dict(), repr(done))


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except (ValueError, RecursionError):
        return text
