"""`jaxrl-tab list`."""

import inspect
from typing import Any

from jaxrl_tab import algorithms, claims, envs


def list_names() -> None:
    """List the algorithms, the MDPs and the claims."""
    exported = {name: getattr(algorithms, name) for name in sorted(algorithms.__all__)}
    sections: dict[str, dict[str, Any]] = {
        "Algorithms": {name: x for name, x in exported.items() if _is_algorithm(x)},
        "Parts of algorithms": {name: x for name, x in exported.items() if not _is_algorithm(x)},
        "Random families of MDPs": envs.FAMILIES,
        "Named MDPs": envs.NAMED,
        "Claims": claims.known(),
    }
    width = max(len(name) for entries in sections.values() for name in entries)
    for title, entries in filter(lambda section: section[1], sections.items()):
        print(title)
        for name, entry in entries.items():
            summary = (inspect.getdoc(entry) or "").partition("\n\n")[0]
            print(f"  {name:{width}}  {' '.join(summary.split())}".rstrip())


def _is_algorithm(candidate: Any) -> bool:
    return inspect.isclass(candidate) and hasattr(candidate, "init") and hasattr(candidate, "step")
