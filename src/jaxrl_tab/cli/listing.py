"""`jaxrl-tab list`."""

import inspect
from typing import Any

from jaxrl_tab import algorithms, claims, envs
from jaxrl_tab.algorithms.base import known_parts


def list_names() -> None:
    """List the algorithms and their parts, the MDPs and the claims."""
    sections: dict[str, dict[str, Any]] = {
        "Algorithms": algorithms.BY_NAME,
        "Parts of algorithms": known_parts(),
        "Random families of MDPs": envs.FAMILIES,
        "Named MDPs": envs.NAMED,
        "Claims": claims.known(),
    }
    width = max(len(name) for entries in sections.values() for name in entries)
    for title, entries in sections.items():
        print(title)
        for name, entry in entries.items():
            summary = (inspect.getdoc(entry) or "").partition("\n\n")[0]
            print(f"  {name:{width}}  {' '.join(summary.split())}".rstrip())
