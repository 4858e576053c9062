"""Models from and to files, tables, functions, Gymnasium and other libraries."""

from jaxrl_tab.io.assemble import from_pandas
from jaxrl_tab.io.files import load
from jaxrl_tab.io.gym import from_gymnasium

__all__ = ["from_gymnasium", "from_pandas", "load"]
