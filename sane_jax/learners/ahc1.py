"""The one-layer Adaptive Heuristic Critic (Barto, Sutton and Anderson 1983)."""

from sane_jax.component import setting
from sane_jax.learners.boxes import BoxActorCritic, check_boxes_fit
from sane_jax.learners.learned_weights import LearnedWeights
from sane_jax.learners.learner import Learner
from sane_jax.protocols.task import Task


class AHC1(Learner):
    """A critic learns the value of each box of cart-pole's states. Its errors train an actor."""

    #: Sutton's program has 1000, where the SANE paper prints 1.0.
    actor_rate: float = setting(default=1000.0, minimum=0)
    critic_rate: float = setting(default=0.5, minimum=0)
    discount: float = setting(default=0.95, minimum=0, maximum=1)
    actor_decay: float = setting(default=0.9, minimum=0, maximum=1)
    critic_decay: float = setting(default=0.8, minimum=0, maximum=1)

    def encoding(self, task: Task) -> LearnedWeights:
        check_boxes_fit(task, "ahc1")
        return LearnedWeights(policy=BoxActorCritic(**self.fields()))
