"""Models from and to files, tables, functions, Gymnasium and other libraries."""

from jaxrl_tab.io.assemble import from_pandas
from jaxrl_tab.io.files import load, save
from jaxrl_tab.io.gym import from_gymnasium, to_gymnasium
from jaxrl_tab.io.peers import from_pymdptoolbox, from_quantecon
from jaxrl_tab.io.search import from_function

__all__ = [
    "from_function",
    "from_gymnasium",
    "from_pandas",
    "from_pymdptoolbox",
    "from_quantecon",
    "load",
    "save",
    "to_gymnasium",
]
