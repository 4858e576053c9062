"""The time of `jt.load` on a CSV file, beside that of `pandas.read_csv` on the same file.

Run as `python -m benchmarks.speed.loading`. `jt.load` also numbers the ids, checks the model and
packs it; the target is three times the reading alone.
"""

import argparse
import functools
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxrl_tab as jt
from benchmarks.speed import harness, models

ACTIONS = np.array(["north", "east", "south", "west"], object)


def outcomes(rows: int) -> pd.DataFrame:
    """A Garnet with four actions and four successors, and a reward for each outcome."""
    rng = np.random.default_rng(0)
    next_states, probs, _ = models.garnet(rng, 1, rows // 16, 4)
    state, action, _ = np.indices(probs.shape[1:]).reshape(3, -1)
    columns = {"state": state, "action": action, "next_state": next_states.ravel()}
    return pd.DataFrame(columns | {"probability": probs.ravel(), "reward": rng.random(probs.size)})


def with_words(table: pd.DataFrame) -> pd.DataFrame:
    """The table with names in place of numbers."""
    states = np.array([f"cell_{i}" for i in range(len(table) // 16)], object)
    names = {"state": states, "action": ACTIONS, "next_state": states}
    return table.assign(**{column: words[table[column]] for column, words in names.items()})


def with_short_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """The table with numbers that cost pandas next to nothing."""
    return table.assign(probability=0.25, reward=(10 * table.reward).astype(int))


def shuffled(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its rows in random order."""
    return table.sample(frac=1, random_state=0)


def irregular(table: pd.DataFrame) -> pd.DataFrame:
    """The rows dealt out anew in random order: most pairs get a few outcomes, and some hundreds."""
    rng, pairs = np.random.default_rng(0), len(table) // 4
    weights = np.minimum(rng.zipf(1.9, pairs), 300)
    pair = np.r_[:pairs, rng.choice(pairs, len(table) - pairs, p=weights / weights.sum())]
    probability = table.probability / np.bincount(pair, table.probability)[pair]
    return shuffled(table.assign(state=pair // 4, action=pair % 4, probability=probability))


TITLED = "integer ids, below a title"
FORMS = {
    "integer ids": lambda table: table,
    TITLED: lambda table: table,
    "word ids": with_words,
    "integer ids, short numbers": with_short_numbers,
    "integer ids, shuffled rows": shuffled,
    "integer ids, shuffled, uneven pairs": irregular,
    "word ids, shuffled, uneven pairs": lambda table: with_words(irregular(table)),
}


def load(path: Path) -> jt.MDP:
    """The model, once it is on the device."""
    return jax.block_until_ready(jt.load(path, discount=0.9))


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    table = outcomes(parser.parse_args().rows)
    print(f"{len(table):,} rows; {harness.machine('pandas')}\n")
    harness.print_row(["file", "size", "pandas.read_csv", "jt.load", "ratio"], header=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.csv")
        for name, form in FORMS.items():
            written = form(table)
            title = "# A Garnet\n" if name == TITLED else ""
            path.write_text(title, encoding="utf-8")
            written.to_csv(path, index=False, mode="a")
            mean = (written.probability * written.reward).sum() / (len(table) / 4)
            np.testing.assert_allclose(np.mean(load(path).rewards, dtype=float), mean, rtol=1e-5)
            sides = {"pandas": functools.partial(pd.read_csv, skiprows=title.count("\n"))}
            sides["load"] = load
            best = harness.best_times({x: functools.partial(f, path) for x, f in sides.items()})
            ratio = f"{best['load'] / best['pandas']:.1f}\N{MULTIPLICATION SIGN}"
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            harness.print_row([name, size, *map(harness.duration, best.values()), ratio])


if __name__ == "__main__":
    main()
