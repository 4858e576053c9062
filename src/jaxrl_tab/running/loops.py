"""The loop of one run: its steps, drawn in blocks, up to each record."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_tab.algorithms.learning.arrays import repeat
from jaxrl_tab.algorithms.learning.base import Learner
from jaxrl_tab.mdp import MDP, Sampler
from jaxrl_tab.mdp.sampling import Tables, entry_at

LONGEST_EPISODE = 2**24
_BLOCK_STEPS = 256
_BLOCK_NUMBERS = 2**13  # A block of noise stays in a core's cache.


class Stepper(NamedTuple):
    """An algorithm on one model, in the parts that the loop calls."""

    init: Callable[[Array], Any]
    noise: Callable[[Array], Any] | None  # `None` if the step takes its key as it comes
    advance: Callable[[Any, Any], tuple[Any, Any]]  # also gives the transition, if there is one
    finish: Callable[[Any], Any] = lambda state: state

    @classmethod
    def of(cls, algo: Any, mdp: MDP, sampling: Tables | None) -> "Stepper":
        """Use `noise` and `advance` where the algorithm has them, and else `bind` or `step`."""

        def init(key: Array) -> Any:
            return algo.init(mdp, key)

        if isinstance(algo, Learner):
            source = algo.bind(mdp, sampling and Sampler(mdp, sampling))
            return cls(source.init, source.noise, source.advance, source.finish)
        if has_parts(algo):
            return cls(init, algo.noise, lambda *now: (algo.advance(mdp, *now), None))
        step = algo.bind(mdp) if hasattr(algo, "bind") else lambda *now: algo.step(mdp, *now)
        return cls(init, None, lambda *now: (step(*now), None))


def has_parts(algo: Any) -> bool:
    """Whether a step is written as `noise(key)` and `advance(mdp, state, noise)`."""
    return all(callable(getattr(algo, name, None)) for name in ("noise", "advance"))


class Progress(NamedTuple):
    """What the loop carries."""

    state: Any
    totals: Any
    time: Array
    block: Any  # the noise of the block that `time` lies in


@dataclasses.dataclass(frozen=True)
class Loop:
    """Step `t` gets the noise of `fold_in(key, t)`, however the steps are grouped."""

    stepper: Stepper
    key: Array
    tally: Callable[[Any, Any, Any], Any]  # (totals, transition, state) -> totals

    def start(self, state: Any, totals: Any) -> Progress:
        """Before the first step."""
        time, block = jnp.int32(0), None
        if self.stepper.noise is not None:
            length, one = self._block_steps, self._one_noise
            block = jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), one)
        return Progress(state, totals, time, block)

    def to_step(self, progress: Progress, stop: Array) -> Progress:
        """Go on until `stop` steps have been taken."""
        return self._while(progress, lambda now: now.time < stop)

    def to_episode(self, progress: Progress, stop: Array) -> Progress:
        """Go on until `stop` episodes are over, or until one is too long to wait for."""

        def going(now: Progress) -> Array:
            episode = now.state.episode
            patient = (episode.age < LONGEST_EPISODE) & (now.time < 2**31 - 1)
            return (episode.number < stop) & patient  # type: ignore[no-any-return]

        return self._while(progress, going)

    def by_steps(self, progress: Progress, steps: int) -> Progress:
        """Take a fixed number of steps, in loops that a caller's `grad` can go through."""

        def run_block(now: Progress, length: int) -> Progress:
            noise = self._draw(now.time, length)
            return lax.scan(lambda now, own: (self._step(now, own), None), now, noise)[0]

        length = self._block_steps
        blocks, rest = divmod(steps, length)
        if blocks:
            progress = lax.fori_loop(0, blocks, lambda _, now: run_block(now, length), progress)
        return run_block(progress, rest) if rest else progress

    @functools.cached_property
    def _one_noise(self) -> Any:
        return jax.eval_shape(self.stepper.noise or (lambda key: key), self.key)

    @property
    def _block_steps(self) -> int:
        """A power of two."""
        numbers = max(sum(leaf.size for leaf in jax.tree.leaves(self._one_noise)), 1)
        return min(_BLOCK_STEPS, 1 << max((_BLOCK_NUMBERS // numbers).bit_length() - 1, 0))

    def _draw(self, time: Array, length: int) -> Any:
        noise = self.stepper.noise or (lambda key: key)
        times = time + jnp.arange(length, dtype=jnp.int32)
        return jax.vmap(lambda t: noise(jax.random.fold_in(self.key, t)))(times)

    def _step(self, now: Progress, noise: Any) -> Progress:
        state, seen = self.stepper.advance(now.state, noise)
        return Progress(state, self.tally(now.totals, seen, state), now.time + 1, now.block)

    def _while(self, progress: Progress, going: Callable[[Progress], Array]) -> Progress:
        if self.stepper.noise is None:
            return lax.while_loop(
                going, lambda now: self._step(now, jax.random.fold_in(self.key, now.time)), progress
            )
        length = self._block_steps

        def run_block(now: Progress) -> Progress:
            place = now.time & (length - 1)
            # `i` is 0. Without it XLA would lift the draw out, and make it at every record.
            block = repeat(place == 0, lambda i, _: self._draw(now.time + i, length), now.block)
            first = now.time - place

            def step(now: Progress) -> Progress:
                return self._step(now, jax.tree.map(lambda x: entry_at(x, now.time - first), block))

            def within(now: Progress) -> Array:
                return going(now) & (now.time - first < length)

            return lax.while_loop(within, step, now._replace(block=None))._replace(block=block)

        return lax.while_loop(going, run_block, progress)
