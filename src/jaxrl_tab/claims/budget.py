"""How hard a check tries."""

import dataclasses
import time
from typing import ClassVar

from jaxrl_tab import engine
from jaxrl_tab.claims.strategy import interval


@dataclasses.dataclass(frozen=True)
class Budget:
    """The effort of one check.

    Attributes:
        cases: the random cases, over all sizes.
        sizes: the most sizes of MDP to try, though every example's is. Each must be compiled.
        rounds: the rounds of search on a small size, which gets more while they make progress.
            The first size gets three times as many, and a large one gets one. 0 only samples.
        examples: whether to check the claim's examples too, such as its extremal MDPs.
        seconds: when to cut sampling and search short, as the report then says. The largest size
            still gets some cases.
    """

    cases: int = 20_000
    sizes: int = 10
    rounds: int = 2
    examples: bool = True
    seconds: float = 50.0

    def __post_init__(self) -> None:
        for name, least in (("cases", 1), ("sizes", 1), ("rounds", 0)):
            vars(self)[name] = engine.count(name, getattr(self, name), least)
        vars(self)["seconds"] = interval("seconds", self.seconds, 0)[1]


THOROUGH = Budget()
QUICK = Budget(cases=4096, sizes=2, rounds=0)


class Clock:
    """The seconds of a check, as a context manager. Waiting for a core does not count."""

    _running: ClassVar[set["Clock"]] = set()

    def __enter__(self) -> "Clock":
        self._started, self._read, self._work = time.monotonic(), time.process_time(), 0.0
        self._running.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._running.discard(self)

    def __call__(self) -> float:
        # XLA works in threads of its own, so checks that run side by side split the process's time.
        before, self._read = self._read, time.process_time()
        self._work += (self._read - before) / max(len(self._running), 1)
        return min(time.monotonic() - self._started, self._work)
