"""The two-layer Adaptive Heuristic Critic (Anderson 1987)."""

from sane_jax.algorithms.limits import MOST_HIDDEN_UNITS
from sane_jax.component import setting
from sane_jax.errors import SettingError
from sane_jax.learners.actor_critic import NetworkActorCritic
from sane_jax.learners.learned_weights import LearnedWeights
from sane_jax.learners.learner import Learner
from sane_jax.normalizer import Normalizer
from sane_jax.policies.scaling import observation_range
from sane_jax.protocols.task import Task
from sane_jax.spaces import Discrete
from sane_jax.tasks.cartpole import CartPole


class AHC2(Learner):
    """An actor and a critic network learn to put off an episode's end. They ignore its rewards."""

    hidden_units: int = setting(default=5, minimum=1, maximum=MOST_HIDDEN_UNITS)
    actor_rate: float = setting(default=1.0, minimum=0)
    actor_hidden_rate: float = setting(default=0.2, minimum=0)
    critic_rate: float = setting(default=0.2, minimum=0)
    critic_hidden_rate: float = setting(default=0.05, minimum=0)
    discount: float = setting(default=0.9, minimum=0, maximum=1)
    weight_range: float = setting(default=0.1, above=0)
    #: Anderson's scale for CartPole's fourth input, in rad/s. None keeps the task's own.
    angular_velocity_range: float | None = setting(default=2.01, above=0)

    def encoding(self, task: Task) -> LearnedWeights:
        if task.action_space != Discrete(2):
            problem = "can't be ahc2 here: it chooses between exactly two actions. Try algo=sane."
            raise SettingError("algo", problem)
        settings = self.fields()
        limit = settings.pop("angular_velocity_range")
        policy = NetworkActorCritic.for_task(task, **settings)
        if limit is not None and isinstance(task, CartPole) and task.observation_space.size == 4:
            low, high = observation_range(task)
            low[3], high[3] = -limit, limit
            policy = policy.replace(normalizer=Normalizer.of_range(low, high, bottom=0))
        return LearnedWeights(policy=policy)
