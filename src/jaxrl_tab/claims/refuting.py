"""The hunt for a counterexample: sample, search, shrink, and confirm."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jaxrl_tab.claims import shrinking
from jaxrl_tab.claims.budget import Budget
from jaxrl_tab.claims.confirming import Confirmer, Ruling
from jaxrl_tab.claims.evidence import Evidence
from jaxrl_tab.claims.genes import Sizes, Table
from jaxrl_tab.claims.scoring import Scorer
from jaxrl_tab.claims.searching import Found, Search
from jaxrl_tab.claims.space import Space, size_ranges
from jaxrl_tab.claims.witness import Witness

_SMALL_WIDTH = 120  # A case of more numbers gets one round of search.
_FIRST_SIZE_EFFORT = 3  # Search is cheapest there, and most counterexamples are.
_PROGRESS = 0.002  # A round that adds this much to the best score of a part earns another.
_POOL_NUMBERS = 2**22
_TRIALS = 4
_FREE_RULINGS = 6  # for each size
_ON_A_TIE = 3  # violations within the floor that get a ruling, for each size
_LEAST_GAP = 1e-9
_UNEXPLAINED_SHARE = 0.02
_SHRINKING_SECONDS, _ROUNDING_SECONDS = 15, 3


class _Stage(NamedTuple):
    space: Space
    scorer: Scorer


class _Suspect(NamedTuple):
    space: Space
    case: Found
    robust: bool


class Hunt:
    """Looks for a counterexample of a claim that is not statistical, one size at a time."""

    def __init__(self, evidence: Evidence, budget: Budget, rng: np.random.Generator) -> None:
        self._evidence, self._claim, self._budget, self._rng = evidence, evidence.claim, budget, rng
        self._stages: dict[tuple[int, ...], _Stage] = {}
        self._confirmers: dict[tuple[int, ...], Confirmer] = {}
        self._searched: list[Sizes] = []
        self._deadline = budget.seconds

    def _stage(self, sizes: Sizes) -> _Stage:
        if (key := tuple(sizes.values())) not in self._stages:
            space = Space(self._claim.strategies, sizes)
            self._stages[key] = _Stage(space, Scorer(self._claim, space.parts, self._rng))
        return self._stages[key]

    def _in_time(self) -> bool:
        return self._evidence.clock() < self._deadline

    def _rule(self, space: Space, case: Found) -> Ruling:
        if (key := tuple(space.sizes.values())) not in self._confirmers:
            self._confirmers[key] = Confirmer(self._claim, space)
        return self._confirmers[key](case.rows, case.sides)

    def examine(
        self, sizes: Sizes, examples: list[Table], cases: int, share: float
    ) -> tuple[Witness, str] | None:
        """Check `examples` and `cases` random cases, and search for a `share` of the time left."""
        self._deadline, dismissed = self._budget.seconds, list[float]()
        for suspect in self._suspects(sizes, examples, cases, share):
            sides = suspect.case.sides
            if suspect.robust:
                gap = sides.gap[sides.scores() > 0].max()
                # Rulings are slow, so after a few only a far larger violation gets one.
                free = _FREE_RULINGS if self._in_time() else 1
                if len(dismissed) >= free and not gap > 4 * max(dismissed):
                    continue
                dismissed.append(gap)
            ruling = self._rule(suspect.space, suspect.case)
            # A simpler case may be within reach of exact arithmetic where this one is not.
            if ruling.witness or (ruling.doubt and suspect.robust and not self._evidence.doubt):
                deadline = self._deadline
                if ruling.witness:
                    self._evidence.excess(suspect.case.take(None).sides)
                if witness := self._shrunk(suspect) or ruling.witness:
                    left, right = witness.sides
                    return witness, f"left {left} against right {right}, in exact arithmetic"
                self._deadline = deadline
                self._evidence.doubt = f"it fails in floats, but {ruling.doubt}"
        return None

    def _suspects(
        self, sizes: Sizes, examples: list[Table], cases: int, share: float
    ) -> Iterator[_Suspect]:
        (space, scorer), evidence = self._stage(sizes), self._evidence
        if examples:
            found = Found.of(space.plain(), scorer, np.stack(examples))
            evidence.count(space, found.rows, found.sides)
            evidence.record(space, found.rows, found.sides, "example")
            yield from self._violations(space.plain(), found)
        if not cases:
            return
        pool = self._sampled(space, scorer, cases)
        yield from self._violations(space, pool)
        yield from self._on_ties(space, pool)
        if (failing := (pool.sides.scores() > 0).any(1).mean()) > _UNEXPLAINED_SHARE:
            evidence.doubt = evidence.doubt or (
                f"{failing:.0%} of the cases of one size fail in floats by more than rounding "
                "should explain, but those that were tried hold in exact arithmetic"
            )
        rounds = self._budget.rounds * (1 if self._searched else _FIRST_SIZE_EFFORT)
        now = evidence.clock()
        self._deadline = now + share * (self._budget.seconds - now)
        small = space.genes.width <= _SMALL_WIDTH
        rounds = rounds if small else min(rounds, 1)
        while rounds:
            if not self._in_time():
                evidence.cut_short = True
                return
            search = Search(space, scorer, self._rng, pool)
            for found in self._timed(iter(search)):
                evidence.count(space, found.rows, found.sides)
                yield from self._violations(space, found)
            evidence.record(space, search.climbers.rows, search.climbers.sides, "search")
            rising = (search.climbers.sides.best() > pool.sides.best() + _PROGRESS).any()
            rounds = max(rounds - 1, int(small and rising))
            pool = Found.join(pool, search.climbers)
            self._searched.append(sizes)

    def _timed(self, steps: Iterator[Found]) -> Iterator[Found]:
        while self._in_time():
            if (step := next(steps, None)) is None:
                return
            yield step
        self._evidence.cut_short = True

    def _sampled(self, space: Space, scorer: Scorer, cases: int) -> Found:
        """The cases drawn; or, if they are too many to keep, the best of them."""

        def blocks() -> Iterator[Found]:
            for start in range(0, cases, scorer.block):
                genes, families = space.draw(self._rng, min(scorer.block, cases - start))
                found = Found.of(space, scorer, genes)
                self._evidence.count(space, found.rows, found.sides)
                self._evidence.record(space, found.rows, found.sides, families)
                yield found

        stream = blocks()
        pool = next(stream)
        most = max(_POOL_NUMBERS // max(space.genes.width, pool.sides.left.shape[1]) // 16, 64)
        for found in self._timed(stream):
            pool = Found.join(pool, found)
            if len(pool.rows) > 2 * most:
                pool = pool.take(np.argsort(-pool.sides.scores().max(1))[:most])
        return pool

    def _violations(self, space: Space, found: Found) -> Iterator[_Suspect]:
        """The worst cases, by ratio and by gap, that stay clear of their floor in more trials."""
        scorer, scores = self._stage(space.sizes).scorer, found.sides.scores().max(1)
        if len(worst := np.argsort(-scores)[: min((scores > 0).sum(), scorer.block)]):
            again = Found.of(space, scorer, found.genes[worst], _TRIALS)
            scores = again.sides.scores()
            gaps, scores = np.where(scores > 0, again.sides.gap, 0).max(1), scores.max(1)
            for index in dict.fromkeys([scores.argmax(), gaps.argmax()]):
                if scores[index] > 0:
                    yield _Suspect(space, again.take(index), robust=True)

    def _on_ties(self, space: Space, found: Found) -> Iterator[_Suspect]:
        """Large violations that a disturbance undoes. They are real if the tie is exact."""
        sides = found.sides
        jumps = sides.where & (sides.gap > _LEAST_GAP * (1 + sides.size)) & (sides.scores() <= 0)
        if len(cases := np.flatnonzero(jumps.any(1))):
            # Ties among simple numbers are the likeliest to be exact.
            bits = shrinking.complexity(space.parts, found.rows[cases])
            widest = np.where(jumps, sides.gap, 0).max(1)[cases].argmax()
            for index in dict.fromkeys([widest, *bits.argsort()[: _ON_A_TIE - 1]]):
                yield _Suspect(space, found.take(cases[index]), robust=False)

    def _shrunk(self, suspect: _Suspect) -> Witness | None:
        """The simplest variant of a suspect that exact arithmetic confirms."""
        self._deadline = self._evidence.clock() + _SHRINKING_SECONDS
        history = [suspect]
        while smaller := self._smaller(history[-1]):
            history.append(smaller)
        for each in (history[-1], suspect)[: len(history)]:
            if witness := self._in_fractions(each):
                return witness
        return None

    def _smaller(self, suspect: _Suspect) -> _Suspect | None:
        """A violation with fewer states or actions, searched for among parts of this one."""
        space = suspect.space
        for axis, (least, _) in size_ranges(space.strategies).items():
            length = space.sizes[axis]
            for shorter in dict.fromkeys([max(length // 2, 3), length - 1]):
                sizes = space.sizes | {axis: shorter}
                if not least <= shorter < length or sizes in self._searched or not self._in_time():
                    continue
                self._searched.append(sizes)
                smaller, scorer = self._stage(sizes)
                smaller = smaller.plain() if space.is_plain else smaller
                genes = shrinking.restricted(
                    space, smaller, self._rng, suspect.case.genes, scorer.block
                )
                pool = Found.of(smaller, scorer, genes)
                search: Iterable[Found] = (
                    [] if smaller.is_plain else Search(smaller, scorer, self._rng, pool)
                )
                for found in itertools.chain([pool], search):
                    if violation := next(self._violations(smaller, found), None):
                        return violation
                    if not self._in_time():
                        break
        return None

    def _simplified(self, suspect: _Suspect) -> list[Table]:
        """The parts of ever simpler violations: first its genes are rounded, then the parts."""
        space, scorer = suspect.space, self._stage(suspect.space.sizes).scorer
        simplified = functools.partial(
            shrinking.simplified,
            scorer=scorer,
            rng=self._rng,
            robust=suspect.robust,
            in_time=self._in_time,
        )
        rows = [suspect.case.rows]
        if not space.is_plain:
            self._deadline = self._evidence.clock() + _ROUNDING_SECONDS
            donors = space.draw(self._rng, scorer.block)[0]
            rows = list(space.express(simplified(space, suspect.case.genes, donors=donors)))
        self._deadline = self._evidence.clock() + _ROUNDING_SECONDS
        return [*rows, *simplified(space.plain(), rows[-1], donors=None)[1:]]

    def _widened(self, suspect: _Suspect) -> list[_Suspect]:
        """Other violations, with the room for rounding that more search gives."""
        space, scorer = self._stage(suspect.space.sizes)
        self._deadline = self._evidence.clock() + _ROUNDING_SECONDS
        drawn = Found.of(space, scorer, space.draw(self._rng, scorer.block)[0])
        search = Search(space, scorer, self._rng, Found.join(drawn, suspect.case.take(None)))
        for _ in search:
            if not self._in_time():
                break
        scores = search.climbers.sides.scores().max(1)
        wide = np.flatnonzero(scores > max(scores.max() / 2, 0))
        simplest = wide[shrinking.complexity(space.genes, search.climbers.genes[wide]).argsort()]
        return [_Suspect(space, search.climbers.take(x), robust=True) for x in simplest[:2]]

    def _in_fractions(self, suspect: _Suspect) -> Witness | None:
        plain, scorer = suspect.space.plain(), self._stage(suspect.space.sizes).scorer

        def bits(path: list[Table]) -> float:
            return float(shrinking.complexity(plain.parts, path[-1][None])[0])

        rows = self._simplified(suspect)
        if (
            suspect.robust
            and not suspect.space.is_plain
            and not shrinking.is_tidy(plain.parts, rows[-1])
        ):
            for other in self._widened(suspect):
                if self._evidence.clock() < self._budget.seconds:
                    rows = min(rows, self._simplified(other), key=bits)
        found = Found.of(plain, scorer, np.stack(rows), _TRIALS)
        order = np.flatnonzero((found.sides.scores() > 0).any(1) | (not suspect.robust))[::-1]
        for index in order[[x for x in (0, 1, 2, 4, 8, 16) if x < len(order)]]:
            if witness := self._rule(plain, found.take(index)).witness:
                case = found.take([index])
                self._evidence.count(plain, case.rows, case.sides, violations=True)
                self._evidence.record(plain, case.rows, case.sides, "counterexample")
                return witness
        return None
