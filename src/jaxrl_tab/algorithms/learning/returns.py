"""Returns under importance sampling, worked backwards from a later point of an episode."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

FORMS = ("ordinary", "weighted", "per_decision", "doubly_robust")


class Return(NamedTuple):
    """A sample `known * W + onward * X`, with the weight `weight * W`.

    `X` is the sample for the state at some later point, and `W` is its weight. At the end of an
    episode `W` is 1, and `X` is 0 or, if the episode was cut, a bootstrap.
    """

    known: Any = 0.0
    onward: Any = 1.0
    weight: Any = 1.0

    def then(self, later: "Return") -> "Return":
        """The same sample in terms of a still later point, given the return from its own."""
        known = self.known * later.weight + self.onward * later.known
        return Return(known, self.onward * later.onward, self.weight * later.weight)

    def closed(self, bootstrap: Any) -> Any:
        """The sample, if the episode stops at its later point."""
        return self.known + self.onward * bootstrap


def step_back(
    form: str, later: Return, reward: Any, discount: Any, ratio: Any, baseline: Any
) -> tuple[Return, Return]:
    """The samples of `Q(s, a)` and of `V(s)` for a transition, from that of `V` at the next state.

    `Q` is given its action, so only `V` takes in this step's `ratio`. The ordinary and weighted
    forms weigh each reward by the ratios of the whole episode; the others, by those up to it. The
    doubly robust form adds `v - ratio * q` for the `baseline` `(v, q)`, which has mean 0.
    """
    pair = Return(reward, discount).then(later)
    known = ratio * pair.known
    if form == "doubly_robust":
        known += baseline[0] - ratio * baseline[1]
    whole = form in ("ordinary", "weighted")
    return pair, Return(known, ratio * pair.onward, ratio * pair.weight if whole else pair.weight)


def logged_returns(
    form: str,
    rewards: Array,
    ratios: Array,
    over: Array,
    discount: Any,
    baseline: tuple[Any, Any] | None = None,
    bootstrap: Any = 0.0,
) -> tuple[Return, Return]:
    """The samples of `Q` and of `V` from each row of a log on, in `known`, with their weights.

    `bootstrap` is the value that follows a row whose episode is `over`.
    """

    def one(later: Return, row: Any) -> tuple[Return, tuple[Return, Return]]:
        reward, ratio, stops, onward, own = row
        later = jax.tree.map(lambda x, y: jnp.where(stops, x, y), Return(onward, 0, 1), later)
        both = step_back(form, later, reward, discount, ratio, own)
        return both[1], both

    last = Return(*(jnp.asarray(x, rewards.dtype) for x in (0, 0, 1)))
    rows = rewards, ratios, over, jnp.broadcast_to(bootstrap, rewards.shape), baseline
    return lax.scan(one, last, rows, reverse=True)[1]
