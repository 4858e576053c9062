"""The files that `jaxrl-tab verify --out` writes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxrl_tab.claims.output.page import page
from jaxrl_tab.claims.output.summary import summary
from jaxrl_tab.claims.verification import Verification


def write(results: Sequence[Verification], settings: dict[str, Any], folder: Path) -> None:
    """Write `report.json` and `report.html`. `settings` says how the checks were run."""
    claims = [summary(x.report) | {"controls": list(map(summary, x.controls))} for x in results]
    text = json.dumps(settings | {"claims": claims}, indent=1, ensure_ascii=False, allow_nan=False)
    (folder / "report.json").write_text(text + "\n", encoding="utf-8")
    (folder / "report.html").write_text(page(results, settings), encoding="utf-8")
