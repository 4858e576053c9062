"""Monte Carlo prediction, on policy or with importance sampling."""

from jax import Array

from jaxrl_tab.algorithms.base import algorithm
from jaxrl_tab.algorithms.learning.episodic import Episodic
from jaxrl_tab.algorithms.learning.estimates import Learned
from jaxrl_tab.algorithms.learning.experience import Task
from jaxrl_tab.algorithms.learning.values import chances_in
from jaxrl_tab.algorithms.prediction.base import Predictor


@algorithm
class MonteCarlo(Predictor, Episodic):
    """`v(s) <- v(s) + step_size * (G - v(s))`, where `G` is the return after a visit to `s`.

    With no `step_size` that is the mean of the returns. Over whole episodes the mean of first
    visits is unbiased, also under another `behaviour`, except in the weighted form, which like the
    mean of every visit is biased but consistent. `estimate="q"` learns action values, whose ratios
    start one step later. Sources: Singh and Sutton (1996), Reinforcement Learning with Replacing
    Eligibility Traces; Precup, Sutton and Singh (2000), Eligibility Traces for Off-Policy Policy
    Evaluation; Jiang and Li (2016), Doubly Robust Off-policy Value Evaluation.
    """

    estimate: str = "v"

    def __post_init__(self) -> None:
        self._check_choice("estimate", "v", "q")
        super().__post_init__()

    @property
    def of_actions(self) -> bool:
        return self.estimate == "q"

    def target_in(self, task: Task, memory: Learned, state: Array) -> Array:
        return chances_in(task, self.policy, state)
