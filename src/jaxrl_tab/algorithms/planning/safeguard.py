"""Keeps an extrapolation that may diverge within the guarantee of value iteration."""

import jax.numpy as jnp
from jax import Array

from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import Backup


def no_envelope(mdp: MDP) -> Array:
    """The envelope before the first step."""
    return jnp.array(-1, mdp.dtype)


def safeguarded(mdp: MDP, backup: Backup, candidate: Array, envelope: Array) -> tuple[Array, Array]:
    """`candidate` if its residual is inside the envelope, else `T v`; and the next envelope.

    The envelope is `discount**k` times the first residual, and `T v` is always inside it. The test
    costs a second backup. Source: Goyal and Grand-Clement (2023), A First-Order Approach to
    Accelerated Value Iteration.
    """
    envelope = mdp.discount * jnp.where(envelope < 0, abs(backup.residual).max(), envelope)
    residual = Backup.of(mdp, candidate, backup.temperature).residual
    return jnp.where((abs(residual) <= envelope).all(), candidate, backup.improved), envelope
