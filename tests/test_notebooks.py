"""The notebooks run, and are stored with their figures and with nothing of the machine."""

import json
import re

import nbformat
import pytest

from notebooks.refresh import NOTEBOOKS, executed

STRAY = re.compile(r"Warning|<progress|site-packages|0x[0-9a-f]{6}|/(tmp|home|root|usr|Users)/")

pytestmark = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def figures_of(notebook):
    """The PNG figures, in base 64, once the outputs are found clean."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    figures = [x.data.pop("image/png") for x in outputs if "image/png" in x.get("data", {})]
    assert not [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]
    assert not STRAY.search(json.dumps(outputs))
    return figures


def test_a_notebook_is_stored_with_small_figures(path):
    figures = figures_of(nbformat.read(path, as_version=4))
    assert figures and max(map(len, figures)) < 100_000


@pytest.mark.slow
def test_a_notebook_runs_and_draws_as_many_figures_as_it_stores(path):
    assert len(figures_of(executed(path))) == len(figures_of(nbformat.read(path, as_version=4)))
