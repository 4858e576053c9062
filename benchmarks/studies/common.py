"""The models, options and figure conventions that the studies share."""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import jaxrl_tab as jt

FAMILIES = ("dirichlet", "garnet", "deterministic", "grid")
DISCOUNTS = np.array([0.5, 0.7, 0.9, 0.95, 0.99, 0.999])
SIDE, ACTIONS = 5, 4
STATES = SIDE**2


def parser(description: str | None, members: int) -> argparse.ArgumentParser:
    """The options of every study."""
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--out", type=Path, default=Path("out/studies"), help="directory to write")
    made.add_argument("--members", type=int, default=members, help="MDPs of each family")
    made.add_argument("--seed", type=int, default=0)
    return made


def models(seed: int, members: int) -> jt.MDP:
    """A batch `[discount, family, member]` in one layout, so that each algorithm compiles once."""
    keys = jax.random.split(jax.random.key(seed), len(FAMILIES))
    sizes = {"num_states": STATES, "num_actions": ACTIONS, "batch": members}
    families = (
        jt.envs.dirichlet(keys[0], **sizes),
        jt.envs.garnet(keys[1], branching=2, **sizes),
        jt.envs.deterministic(keys[2], **sizes),
        jt.envs.slippery_grid(keys[3], SIDE, batch=members),
    )
    P, R = map(np.stack, zip(*(family.to_dense() for family in families), strict=True))
    return jt.MDP.from_dense(P[None], R[None], DISCOUNTS[:, None, None])


def table(**columns: Any) -> pd.DataFrame:
    """One row for each discount and family, from columns `[discount, family]` or constants."""
    index = pd.MultiIndex.from_product([DISCOUNTS, FAMILIES], names=["discount", "family"])
    flat = {name: np.ravel(x) if np.ndim(x) else x for name, x in columns.items()}
    return pd.DataFrame(flat, index).reset_index()


def discount_axis(axes: Any) -> None:
    """Discounts along the horizontal axis, spaced by the logarithm of their odds."""
    axes.set(xscale="logit", xlabel="discount")
    axes.set_xticks([0.5, 0.9, 0.99, 0.999], ["0.5", "0.9", "0.99", "0.999"])
    axes.set_xticks([], minor=True)


def save(out: Path, name: str, numbers: pd.DataFrame, figure: Figure) -> None:
    """Write `name.csv` and `name.png`."""
    out.mkdir(parents=True, exist_ok=True)
    numbers.to_csv(out / f"{name}.csv", index=False, float_format="%.8g")
    figure.savefig(out / f"{name}.png", dpi=80)
    print(f"wrote {out / name}.csv and .png")
