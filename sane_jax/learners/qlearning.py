"""One-step Q-learning (Watkins and Dayan 1992), with Pendrith's interleaved exploration."""

from sane_jax.component import setting
from sane_jax.learners.boxes import QTable, check_boxes_fit
from sane_jax.learners.learned_weights import LearnedWeights
from sane_jax.learners.learner import Learner
from sane_jax.protocols.task import Task


class QLearning(Learner):
    """Learns the value of each push in each box of cart-pole's states."""

    learning_rate: float = setting(default=0.2, minimum=0, maximum=1)
    discount: float = setting(default=0.95, minimum=0, maximum=1)
    temperature: float = setting(default=0.0025, above=0)
    #: Values start at random within this distance of zero.
    initial_range: float = setting(default=0.0, minimum=0)

    def encoding(self, task: Task) -> LearnedWeights:
        check_boxes_fit(task, "qlearning")
        return LearnedWeights(policy=QTable(**self.fields()))
