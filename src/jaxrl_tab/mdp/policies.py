"""Checks on the policies and value tables that callers pass beside a model."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tab.errors import InputError
from jaxrl_tab.mdp.checks import Checker, entry
from jaxrl_tab.mdp.layouts import is_deterministic
from jaxrl_tab.mdp.model import MDP


def uniform_policy(mdp: MDP) -> Array:
    """Equal probability on the allowed actions, `[..., s, a]`."""
    allowed = mdp.action_mask.astype(mdp.dtype)
    return allowed / allowed.sum(-1, keepdims=True)


def checked_policy(mdp: MDP, policy: Any, *, rescale: bool = False) -> tuple[Any, Checker]:
    """`policy` as int32 `[..., s]` or probabilities `[..., s, a]`, and the checker that read it.

    Concrete faults are refused. Traced ones are left for the checker's `spoil`. What a policy
    does in a terminal state does not matter, as long as it names actions that exist.
    """
    check = Checker(policy, mdp._allowed, mdp._terminal, labels=mdp.labels, error=InputError)
    xp, states, actions = check.xp, mdp.num_states, mdp.num_actions
    policy = check.array("policy", policy)
    whole = is_deterministic(policy)
    shape = (states,) if whole else (states, actions)
    if policy.shape[-len(shape) :] != shape or policy.dtype == bool:
        raise InputError(
            f"a policy is integers [..., s] or floating-point probabilities [..., s, a], with "
            f"{states} states and {actions} actions, but this is {policy.dtype} {policy.shape}"
        )
    joint_batch(mdp, "policy", policy.shape[: -len(shape)])
    live = True if mdp._terminal is None else ~xp.asarray(mdp._terminal)
    if whole:
        check.refuse(
            (policy < 0) | (policy >= actions),
            1,
            lambda at: (
                f"{check.place(at, 'state')}the policy takes action {entry(policy, at)}, "
                f"but actions run from 0 to {actions - 1}"
            ),
        )
        policy = policy.clip(0, actions - 1).astype(np.int32)
    else:
        policy = policy.astype(mdp.dtype if check.traced else float)
        sums = check.distribution("the policy", policy, "action", "state", used=live)
        if mdp._terminal is not None:
            policy, sums = xp.where(live[..., None], policy, 1 / actions), xp.where(live, sums, 1)  # type: ignore[index]
        if rescale and not check.traced:
            policy = policy / sums[..., None]
    if mdp._allowed is not None:
        taken = policy[..., None] == xp.arange(actions) if whole else policy > 0
        check.refuse(
            taken & ~xp.asarray(mdp._allowed).swapaxes(-1, -2) & xp.asarray(live)[..., None],
            2,
            lambda at: (
                f"{check.place(at, 'state', 'action')}the policy takes this action, "
                "but it is not allowed"
            ),
        )
    return policy, check


def single_policy(mdp: MDP, policy: Any, caller: str) -> tuple[Array, Checker]:
    """`checked_policy` for one model and one policy, as a JAX array in the caller's precision."""
    mdp.require_single(caller)
    policy, check = checked_policy(mdp, policy)
    whole = is_deterministic(policy)
    if policy.ndim > (1 if whole else 2):
        raise InputError(
            f"{caller} takes one policy, integers [s] or floating-point probabilities [s, a], "
            f"but got {policy.dtype} {policy.shape}"
        )
    return jnp.asarray(policy, jnp.int32 if whole else mdp.dtype), check


def joint_batch(mdp: MDP, name: str, batch: tuple[int, ...]) -> tuple[int, ...]:
    """The batch shape that the model and an argument with these leading axes make together."""
    if not batch:
        return mdp.batch_shape
    try:
        return np.broadcast_shapes(mdp.batch_shape, batch)
    except ValueError:
        raise InputError(
            f"the batch axes do not match: {name} has {batch} and the MDP has {mdp.batch_shape}"
        ) from None


def single_table(mdp: MDP, name: str, table: Any, rank: int, caller: str) -> Array:
    """Values `[s]` (rank 1) or `[s, a]` (rank 2) of one model, in the caller's precision."""
    mdp.require_single(caller)
    table = jnp.asarray(table, mdp.dtype)
    shape = (mdp.num_states, mdp.num_actions)[:rank]
    if table.shape != shape:
        raise InputError(f"{caller} needs {name} of shape {shape}, but got {table.shape}")
    return table
