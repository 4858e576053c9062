"""The npz format, which keeps all of a model. `docs/files.md` specifies it.

This module alone maps the stored names and axes to those of `MDP`, so files outlive changes there.
"""

import json
import zipfile
import zlib
from typing import IO, Any

import jax
import numpy as np

from jaxrl_tab.errors import ModelError
from jaxrl_tab.io import npz_checks, npz_labels
from jaxrl_tab.mdp import MDP
from jaxrl_tab.mdp.layouts import Dense, Outcomes, Successors
from jaxrl_tab.memory import adopt, require_room

FORMAT_VERSION = 1
_CHANCES = ("probability", "ending_probability", "outcome_reward")
_OVERFLOW = tuple(f"overflow_{name}" for name in ("state", "action", "next_state", *_CHANCES))


def write_npz(mdp: MDP, stream: IO[bytes]) -> list[str]:
    """Write `mdp`, and return what that leaves out."""
    model = jax.tree.map(np.asarray, mdp)
    layout = model._transitions
    sparse = isinstance(layout, Successors)
    tables = dict(zip(_CHANCES, (layout.probs, layout.ending, layout.rewards), strict=True))
    tables["next_state"] = layout.next_states if sparse else None
    by_pair = {"reward": model._rewards, "action_mask": model._allowed, "reward_std": model._noise}
    arrays = {
        **_swapped(tables, -3, -1 if sparse else -2),
        **_swapped(by_pair, -2, -1),
        **dict(zip(_OVERFLOW, getattr(layout, "overflow", None) or (), strict=False)),
        "discount": model._discount,
        "terminal": model._terminal,
        "initial": model._initial,
    }
    arrays = {name: array for name, array in arrays.items() if array is not None}
    npz_checks.checked(arrays, mdp.labels)  # A file that could not be loaded is not written.
    labels, left_out = npz_labels.encode(mdp.labels)
    np.savez(
        stream,
        format_version=FORMAT_VERSION,
        labels=np.frombuffer(json.dumps(labels).encode(), np.uint8),
        bernoulli_rewards=mdp._bernoulli,
        **arrays,
    )
    return left_out


def _swapped(arrays: dict[str, Any], first: int, second: int) -> dict[str, Any]:
    return {name: None if x is None else x.swapaxes(first, second) for name, x in arrays.items()}


def read_npz(stream: IO[bytes], dtype: Any) -> MDP:
    """The model in an npz file, checked. Nothing is unpickled."""
    arrays = _read_arrays(stream)
    labels = npz_labels.decode(arrays.pop("labels", None))
    bernoulli = arrays.pop("bernoulli_rewards", np.array(False))
    if bernoulli.shape or bernoulli.dtype != bool:
        raise ModelError("bernoulli_rewards must be one boolean")
    arrays = npz_checks.checked(arrays, labels, dtype)
    sparse = "next_state" in arrays
    tables = {name: arrays.get(name) for name in ("next_state", *_CHANCES)}
    to, *chances = _swapped(tables, -3, -1 if sparse else -2).values()
    extra: list[Any] = [arrays.get(name) for name in _OVERFLOW]
    overflow = Outcomes(*extra) if "overflow_state" in arrays else None
    by_pair = {name: arrays.get(name) for name in ("reward", "action_mask", "reward_std")}
    rewards, allowed, noise = _swapped(by_pair, -2, -1).values()
    fields = {
        "_transitions": Successors(to, *chances, overflow) if sparse else Dense(*chances),  # type: ignore[call-arg]
        "_rewards": rewards,
        "_discount": arrays["discount"],
        "_allowed": allowed,
        "_terminal": arrays.get("terminal"),
        "_initial": arrays.get("initial"),
        "_noise": noise,
    }
    mdp = MDP(**adopt(fields), labels=labels)
    return mdp.replace(reward_noise="bernoulli") if bernoulli else mdp


def _read_arrays(stream: IO[bytes]) -> dict[str, Any]:
    damaged = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)
    try:
        archive = np.lib.npyio.NpzFile(stream, allow_pickle=False)
    except damaged as cause:
        raise ModelError(f"this is not a complete npz file: {cause}") from None
    with archive:
        if "format_version" not in archive:
            raise ModelError(
                "this archive has no format_version, so jaxrl_tab.save did not write it; pass "
                "plain arrays to MDP.from_dense, and save a workbook as CSV"
            )
        nbytes = sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist())
        require_room(2 * nbytes, "the model in this file", "load it on a larger machine")
        try:
            arrays = {name: np.asarray(archive[name]) for name in archive}
        except (*damaged, MemoryError) as cause:
            raise ModelError(f"an array cannot be read: {cause}") from None
    if (version := arrays.pop("format_version").tolist()) != FORMAT_VERSION:
        raise ModelError(
            f"the format version is {version!r}, and this jaxrl_tab reads version "
            f"{FORMAT_VERSION}; a later release may read it"
        )
    return arrays
