"""The commands of `jaxrl-tab`, and how their failures reach the terminal."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import jaxrl_tab
from jaxrl_tab.cli import cache, interrupt, listing, plot, solve, sweep, verify

UNCERTIFIED, BAD_INPUT = 1, 2

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command("verify")(verify.verify)
app.command("solve")(solve.solve)
app.command("sweep")(sweep.sweep)
app.command("plot")(plot.plot)
app.command("list")(listing.list_names)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxrl-tab {jaxrl_tab.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    """Solve MDPs with a proven error bound, run studies on them, and check theorems."""


def run(args: Sequence[str]) -> int:
    """Run one command and return its exit status. A refusal is one line on standard error."""
    try:
        status = app(list(args) or ["--help"], prog_name="jaxrl-tab", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        return _fail(error.format_message(), BAD_INPUT)
    except jaxrl_tab.ConvergenceError as error:
        cause = str(error).partition(". The error's .solution")[0]  # The rest is for Python.
        return _fail(_with_flags(cause), UNCERTIFIED)
    except jaxrl_tab.InputError as error:
        has_no_flags = args[0] in ("sweep", "plot")  # Their settings are in a file.
        return _fail(str(error) if has_no_flags else _with_flags(str(error)), BAD_INPUT)
    except MemoryError as error:
        return _fail(f"out of memory. {error}", BAD_INPUT)
    except BrokenPipeError:
        return 1
    except OSError as error:
        named = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(named, BAD_INPUT)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    print("jaxrl-tab:", *message.split(), file=sys.stderr)
    return status


def _with_flags(message: str) -> str:
    """`message` with the library's keyword arguments spelled as the options that set them."""
    message = re.sub(r"\b(normalize|minimize)=True", r"--\1", message)
    valued = r"\b(criterion|decimal|discount|encoding|horizon|tol)=(?:\"(\w+)\")?"
    return re.sub(valued, r"--\1 \2", message).replace(" ,", ",")


def main() -> None:
    """Run the command line, and end the process."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    cache.keep_compiled_code()
    try:
        with interrupt.deadline():
            status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = interrupt.STATUS
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again on its way out, and print a traceback.
        with contextlib.suppress(OSError):
            sys.stdout.close()
    if status == interrupt.STATUS:
        os._exit(status)  # An ordinary exit would wait for the threads that are still computing.
    sys.exit(status)
