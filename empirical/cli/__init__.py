"""The `tbounds` command. Each subcommand imports what it needs only when it is called."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from bounds import InputError
from empirical.cli import catalogue
from empirical.cli.alpha import alpha
from empirical.cli.audit import audit
from empirical.cli.compare import compare
from empirical.cli.fit import fit
from empirical.cli.heads import heads
from empirical.cli.run import demo, report, run

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("list")(catalogue.list_bounds)
app.command("show")(catalogue.show)
app.command("eval")(catalogue.evaluate)
app.command("solve")(catalogue.solve)
for _command in (compare, run, demo, report, fit, alpha, audit, heads):
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _tbounds(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Transformer learning theory as numbers, held against experiments. Start with `tbounds demo`."""
    if context.invoked_subcommand is None:
        from importlib.metadata import version

        print(version("transformer-bounds") if show_version else context.get_help())
    elif context.invoked_subcommand in ("list", "show", "eval", "solve"):
        # They open no file, and collecting sympy's objects on the way out would take a sixth of their time.
        atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status: 2 for bad input, with one line on stderr."""
    # A pipe on Windows has a code page without Greek letters, which then print as escapes.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            # A warning is one line, without the place in the source that raised it.
            warnings.showwarning = lambda message, *where: print(f"warning: {message}", file=sys.stderr)
            status = app(args=arguments, prog_name="tbounds", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        return _refuse(str(error))
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Exception as error:
        # Usage errors come from click, which newer releases of typer carry privately.
        if not hasattr(error, "format_message"):
            raise
        return _refuse(error.format_message())
    return status if isinstance(status, int) else 0


def _refuse(message: str) -> int:
    print("tbounds: " + " ".join(message.splitlines()), file=sys.stderr)
    return 2
