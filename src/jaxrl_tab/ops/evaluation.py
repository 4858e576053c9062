"""From a backup towards the values of its policy: by sweeps, or in one exact step.

Both solve for the change `x = b + discount * P_pi x`, where `b = T_pi v - v`. Rounding is then in
proportion to the change, and an entropy bonus in `b` needs no case of its own.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.mdp import MDP
from jaxrl_tab.ops.backups import sweep
from jaxrl_tab.ops.linear import ChainSystem


def change_chain(mdp: MDP, policy: Array, residual: Array) -> MDP:
    """The one-action model whose value is the change from `v` to the value of `policy`."""
    return mdp.under(policy).with_reward_table(residual[None])


def sweeps(chain: MDP, x: Array, count: Array | int) -> Array:
    """`count` backups of a one-action model."""
    swept: Array = lax.fori_loop(0, count, lambda _, x: sweep(chain, x), x)
    return swept


def exact_change(chain: MDP, *, slow_mixing: Array | bool = False, krylov: bool = False) -> Array:
    """The value of a one-action model.

    Where no episode ends, a constant reward is worth `H` times itself. That part is split off
    first, since a solve would blur it by `H` roundings, and differently in each closed class.
    """
    residual = chain.reward_table[0]
    level = jnp.where(chain.can_end(), 0, residual[0])
    system = ChainSystem.of(chain, slow_mixing=slow_mixing, krylov=krylov)
    return system.solve(residual - level) + jnp.where(level == 0, 0, level / (1 - chain.discount))
