"""The other criteria beside the peers: `python -m benchmarks.speed.criteria`.

Models are built beforehand on both sides, and every answer is checked to be within 1e-6. A peer
runs on a few members of a batch and its time is scaled. Arguments pick rows by their first words,
and the argument `memory` measures that in place of time.
"""

import contextlib
import copy
import io
import multiprocessing
import resource
import sys
from unittest import mock

import jax
import mdptoolbox.mdp as toolbox
import numpy as np
from quantecon.markov import backward_induction
from scipy import sparse

import jaxrl_tab as jt
from benchmarks.speed import harness, models, peers

TOL = 1e-6
STEPS = 50
END_CHANCE = 0.05
_PEER_MEMBERS = 32
_NO_CAP = 10**7


def with_an_end(arrays):
    """Every step leads with `END_CHANCE` to a new last state, which absorbs and pays nothing."""
    next_states, probs, rewards = arrays
    batch, states, actions = rewards.shape
    more_outcomes, one_more_state = [(0, 0)] * 3 + [(0, 1)], [(0, 0), (0, 1), (0, 0), (0, 0)]
    probs = np.pad(probs * (1 - END_CHANCE), more_outcomes, constant_values=END_CHANCE)
    probs = np.pad(probs, one_more_state)
    probs[:, -1, :, -1] = 1
    if next_states is not None:
        padding = np.add(more_outcomes, one_more_state)
        next_states = np.pad(next_states, padding, constant_values=states)
    return models.Arrays(
        next_states, probs, np.concatenate([rewards, np.zeros((batch, 1, actions))], 1)
    )


def with_a_goal(arrays):
    """Rewards become costs of 1 to 2, until the last state, which absorbs and pays nothing."""
    next_states, rewards = arrays.next_states.copy(), -1 - arrays.rewards
    next_states[:, -1], rewards[:, -1] = rewards.shape[1] - 1, 0
    return models.Arrays(next_states, arrays.probs, rewards)


def toolbox_solver(kind, arrays, members, *arguments, **options):
    """A call that runs a pymdptoolbox solver on fresh copies, since running changes them."""
    solvers = []
    for member in members:
        actions = arrays.rewards.shape[-1]
        if arrays.next_states is None:
            moves = np.ascontiguousarray(arrays.probs[member].swapaxes(0, 1))
        else:
            pairs = peers.quantecon_model(arrays, member, 0.5).Q
            moves = [sparse.csr_matrix(pairs[action::actions]) for action in range(actions)]
        # Its check of the input makes a sparse matrix dense.
        with mock.patch("mdptoolbox.util.check"), contextlib.redirect_stdout(io.StringIO()):
            solvers.append(kind(moves, arrays.rewards[member], *arguments, **options))

    def run():
        copies = [copy.copy(solver) for solver in solvers]
        for solver in copies:
            solver.run()
        return copies

    return run


def horizon_peers(arrays, members, _):
    """Backward induction, as values `[t, s]` for each member."""
    programs = [peers.quantecon_model(arrays, member, 0.99) for member in members]
    run = toolbox_solver(toolbox.FiniteHorizon, arrays, members, 0.99, STEPS)
    return {
        "QuantEcon": lambda: [backward_induction(program, STEPS)[0][:-1] for program in programs],
        "pymdptoolbox": lambda: [solver.V.T[:-1] for solver in run()],
    }


def total_peers(arrays, members, truth):
    """Value iteration proves no bound here, so it gets the loosest threshold that suffices."""
    for epsilon in TOL / 3.0 ** np.arange(12):
        run = toolbox_solver(toolbox.ValueIteration, arrays, members, 1, epsilon, _NO_CAP)
        if abs([solver.V for solver in run()] - truth).max() <= TOL:
            break
    return {"pymdptoolbox": lambda run=run: [solver.V for solver in run()]}


class AverageSolver(peers.MdpSolver):
    """mdpsolver reports no gain, so one is read off its values, once the timing is over."""

    def __init__(self, arrays, members, algorithm, parallel):
        super().__init__(arrays, members, 0.99, TOL, algorithm, parallel)
        self._options["criterion"] = "average"
        self._programs = [peers.quantecon_model(arrays, member, 0.5) for member in members]
        self.reset()

    def __call__(self):
        return map(self._gain, self._programs, super().__call__())

    @staticmethod
    def _gain(program, v):
        residual = program.bellman_operator(2 * np.array(v)) - v
        return (residual.min() + residual.max()) / 2


def average_peers(arrays, members, _):
    """Relative value iteration and its modified form, as a gain for each member."""
    run = toolbox_solver(toolbox.RelativeValueIteration, arrays, members, TOL, _NO_CAP)
    sides = {"pymdptoolbox": lambda: [solver.average_reward for solver in run()]}
    for name in ("mpi", "vi"):
        sides[f"mdpsolver {name}"] = AverageSolver(arrays, members, name, len(members) == 1)
    return sides


def dense_batch(rng):
    return models.dense(rng, 4096, 10, 4)


def garnet_batch(rng):
    return models.garnet(rng, 256, 200, 4)


def large_garnet(rng):
    return models.garnet(rng, 1, 200_000, 4)


MODELS = {
    "dense 4,096 × (10, 4)": dense_batch,
    "Garnet 256 × (200, 4)": garnet_batch,
    "one Garnet (200,000, 4)": large_garnet,
}
CRITERIA = {
    "horizon": (0.99, {"horizon": STEPS}, "v", horizon_peers, MODELS),
    "total": (
        1.0,
        {},
        "v",
        total_peers,
        {name: lambda rng, make=make: with_an_end(make(rng)) for name, make in MODELS.items()}
        | {"one grid (40,000, 4)": lambda rng: with_a_goal(models.grid(rng, 1, 200))},
    ),
    "average": (1.0, {"criterion": "average"}, "gain", average_peers, MODELS),
}


def compare(arrays, discount, options, field, make_peers):
    """Our first and best time, and the fastest peer with its time."""
    mdp, batch = arrays.build(discount), len(arrays.rewards)
    members = range(min(batch, _PEER_MEMBERS))

    def ours():
        return getattr(jt.solve(mdp, tol=TOL, **options), field)

    first = harness.seconds(ours)
    truth = ours()[: len(members)]
    sides = make_peers(arrays, members, truth)
    for name, side in sides.items():
        np.testing.assert_allclose(list(side()), truth, rtol=0, atol=2 * TOL, err_msg=name)
    times = harness.best_times({"ours": ours} | sides)
    peer = min(sides, key=times.__getitem__)
    return first, times["ours"], peer, times[peer] * batch / len(members)


def peak_memory(criterion):
    """The peak of a fresh process that builds and solves a model of a million states, in MB."""
    discount, options, *_ = CRITERIA[criterion]
    sizes = {"num_states": 10**6, "num_actions": 4, "branching": 4}
    if criterion == "total":
        rng, shape = np.random.default_rng(0), tuple(sizes.values())
        next_states = rng.integers(shape[0], size=shape, dtype=np.int32)
        probs, ends = np.broadcast_to(0.25, shape), rng.random(shape[0]) < END_CHANCE
        mdp = jt.MDP.from_successors(next_states, probs, -rng.random(shape[:2]), 1, terminal=ends)
    else:
        mdp = jt.envs.garnet(jax.random.key(0), discount=discount, **sizes)
    jt.solve(mdp, tol=TOL, **options)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def main(wanted):
    """Print the table."""
    print(harness.machine("quantecon", "mdpsolver", "pymdptoolbox"), end="\n\n")
    if wanted == ["memory"]:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            for criterion in CRITERIA:
                print(f"{criterion}: {pool.apply(peak_memory, [criterion]):,.0f} MB")
        return
    harness.print_row(["criterion", "models", "first call", "warm", "fastest peer", "ratio"], True)
    for criterion, (*setup, cases) in CRITERIA.items():
        for name, make in cases.items():
            if wanted and not f"{criterion} {name}".startswith(tuple(wanted)):
                continue
            first, ours, peer, theirs = compare(make(np.random.default_rng(0)), *setup)
            times = [*map(harness.duration, (first, ours)), f"{peer} {harness.duration(theirs)}"]
            harness.print_row([criterion, name, *times, f"{theirs / ours:.1f}×"])


if __name__ == "__main__":
    main(sys.argv[1:])
