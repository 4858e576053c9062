"""`jaxrl-tab verify`."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import typer

from jaxrl_tab import engine
from jaxrl_tab.claims import Claim, Report, checking, lookup, verification
from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp import MDP
from jaxrl_tab.precision import float64

FAILED, INCONCLUSIVE = 1, 3
_CONTROL = "  control: "
_PRINTED_NUMBERS = 100


def verify(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CLAIM]...",
            help="Ids of the catalogue, or Python files of claims. By default, the catalogue.",
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The directory for the plots.")] = Path("out/verify"),
    cases: Annotated[int, typer.Option(help="Random cases a claim.")] = checking.DEFAULT_CASES,
    seed: Annotated[int, typer.Option(help="The seed of the random cases.")] = 0,
) -> None:
    """Check claims on random MDPs, and check that their false controls are refuted.

    Exits with 1 if a claim is refuted or a control survives, else with 3 if one is inconclusive.
    """
    key = jax.random.key(engine.count("--seed", seed, 0))
    cases = engine.count("--cases", cases)
    files = [name for name in names or () if _is_file(name)]
    with _blaming(files):
        chosen = _chosen(names) if names else list(lookup.known().values())
        out.mkdir(parents=True, exist_ok=True)
        results = _tabulate(chosen, verification.verify(chosen, key, cases=cases))
    print()
    for result in results:
        _explain(result)
    _plot([result.report for result in results], out)
    verdicts = {result.report.verdict for result in results}
    if "refuted" in verdicts or any(result.survivors for result in results):
        raise typer.Exit(FAILED)
    if "inconclusive" in verdicts:
        raise typer.Exit(INCONCLUSIVE)


def _is_file(name: str) -> bool:
    return name.endswith(".py")


def _chosen(names: list[str]) -> list[Claim]:
    found = [lookup.from_file(x) if _is_file(x) else [lookup.catalogued(x)] for x in names]
    return list(dict.fromkeys(claim for some in found for claim in some))


@contextlib.contextmanager
def _blaming(files: list[str]) -> Iterator[None]:
    """Report an error that passes through a user's file as bad input, with its line there."""
    try:
        yield
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        paths = {Path(name).resolve() for name in files}
        frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
        frames += traceback.extract_tb(error.__traceback__)
        if not (own := [frame for frame in frames if Path(frame.filename).resolve() in paths]):
            raise
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        message = str(error).partition("\n")[0]
        raise InputError(f"{own[-1].filename}, line {own[-1].lineno}: {kind}{message}") from error


def _tabulate(
    chosen: list[Claim], results: Iterator[verification.Verification]
) -> list[verification.Verification]:
    """Print each claim's rows as soon as they are known."""
    names = [_CONTROL + control.name for claim in chosen for control in claim.controls]
    width = max(map(len, [*names, "claim", *(claim.name for claim in chosen)]))

    def row(name: str, cases: str, verdict: str, tightness: str) -> None:
        print(f"{name:{width}}  {cases:>9}  {verdict:12}  {tightness}", flush=True)

    finished: list[verification.Verification] = []
    for result in results:
        if not finished:
            row("claim", "cases", "verdict", "tightness")
        report = result.report
        row(report.name, f"{report.cases:,}", report.verdict, _tightness(report))
        for control in result.controls:
            verdict = "refuted" if control.verdict == "refuted" else "SURVIVES"
            row(_CONTROL + control.name, f"{control.cases:,}", verdict, _tightness(control))
        finished.append(result)
    return finished


def _tightness(report: Report) -> str:
    if np.isnan(report.tightness):
        return "-"
    return f"residual {report.tightness:.2g}" if report.identity else f"{report.tightness:.4f}"


def _explain(result: verification.Verification) -> None:
    report = result.report
    print(f"{report.name}: {report.reason}")
    for name, value in (report.counterexample or {}).items():
        for label, array in _arrays(name, value).items():
            text = array.tolist() if array.size <= _PRINTED_NUMBERS else f"shape {array.shape}"
            print(f"  {label} = {text}")
    for control in result.survivors:
        print(f"  the false control {control.name} survives: {control.reason}")


def _arrays(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, MDP):
        return {name: np.asarray(value)}
    with float64():
        arrays = (*value.to_dense(), value.discount, value.initial)
    labels = (f"{name} {part}" for part in ("P", "R", "discount", "initial"))
    return dict(zip(labels, map(np.asarray, arrays), strict=True))


def _plot(reports: list[Report], out: Path) -> None:
    from jaxrl_tab.claims import plots  # Matplotlib is slow to load.

    names = [report.name for report in reports]
    for index, report in enumerate(reports):
        repeats = names[:index].count(report.name)
        plots.save_figure(report, out / f"{report.name}{f'.{repeats + 1}' if repeats else ''}.png")
    print(f"plots are in {out}")
