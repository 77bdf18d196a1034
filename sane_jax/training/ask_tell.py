"""The search without the engine, for users who evaluate networks elsewhere."""

from collections import deque
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from sane_jax import trees
from sane_jax.component import setting
from sane_jax.engine.afresh import call_afresh, jit_afresh
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.protocols.algorithm import Algorithm, Genome, Proposal, SearchState
from sane_jax.protocols.policy import Policy
from sane_jax.protocols.task import Interface, Task
from sane_jax.spaces import ActionSpace, Box, check_action_space
from sane_jax.training.controller import Controller
from sane_jax.training.experiment import Experiment
from sane_jax.training.loop import Search
from sane_jax.training.run import Run
from sane_jax.training.scores import Score

RECENT_SHARE = 0.25  # of the generations so far, among which the champion is picked


class _Contender(NamedTuple):
    generation: int
    score: float
    controller: Controller


class AskTell:
    """`ask` for a generation of controllers, score them in any way, and `tell` the scores.

    Inputs are scaled from the ranges of `observation_space`. One with no range is taken to lie
    in -1..1, since there is no simulator to measure.

    >>> import sane_jax
    >>> spaces = sane_jax.Box([-1], [1]), sane_jax.Box([-1], [1])
    >>> search = AskTell(sane_jax.ES(hidden_units=2), *spaces)
    >>> for _ in range(20):
    ...     search.tell([-abs(network([0.0])[0] - 0.5) for network in search.ask()])
    >>> round(float(search.champion()([0.0])[0]), 1)
    0.5
    """

    def __init__(
        self,
        algorithm: Algorithm,
        observation_space: Box,
        action_space: ActionSpace,
        seed: int = 0,
        *,
        policy: Any = None,
    ) -> None:
        spaces = _Spaces(observation_space=observation_space, action_space=action_space)
        experiment = Experiment(algorithm=algorithm, task=spaces, policy=policy, seed=seed)
        # It draws the keys that `train` would, so the same scores lead to the same search.
        self._search, self._interface = experiment.search, Interface.of(spaces)
        if type(self._search.encoding.policy).learn is not Policy.learn:
            problem = "learns during its episodes, so it must play them itself. Use sane_jax.train."
            raise SettingError(type(algorithm).__name__, problem)
        self._run = call_afresh(Search.begin, self._search)
        self._ask, self._tell = jit_afresh(Search.ask), jit_afresh(Search.tell)
        #: The algorithm's own state: its population, or its distribution.
        self.state: SearchState = self._run.search
        self.generations = 0
        self.best_fitness = -np.inf
        self._recent: deque[_Contender] = deque()  # each is older and better than the next
        self._best: Controller | None = None
        self._asked: tuple[Proposal, np.ndarray] | None = None

    def ask(self) -> list[Controller]:
        """This generation's candidates. They stay the same until `tell`."""
        proposal = jax.device_get(self._ask(self._search, self._current()))
        wanted = np.arange(trees.length(proposal.genomes))
        if proposal.starts is not None:
            wanted = wanted[proposal.starts > 0]
        self._asked = proposal, wanted
        return [self._controller(trees.take(proposal.genomes, index)) for index in wanted]

    def tell(self, fitness: ArrayLike) -> None:
        """One score for each candidate, in order. Higher is better, and NaN ranks last."""
        if self._asked is None:
            raise SaneJaxError("There is nothing to tell about. Call ask before each tell.")
        proposal, wanted = self._asked
        given = np.asarray(fitness, np.float64)
        if given.shape != wanted.shape:
            problem = f"must hold one number for each of {len(wanted):,} candidates"
            raise SettingError("fitness", f"{problem}, and has the shape {given.shape}.")
        scores = np.full(trees.length(proposal.genomes), -np.inf)
        scores[wanted] = np.where(np.isfinite(given), given, -np.inf)
        self.state, baseline = self._tell(self._search, self._current(), proposal, Score.of(scores))
        self._run = self._run._replace(baseline=baseline)
        self.generations, self._asked = self.generations + 1, None
        if not np.isfinite(scores).any():
            return
        best = trees.take(proposal.genomes, scores.argmax())
        if scores.max() > self.best_fitness:
            self.best_fitness, self._best = float(scores.max()), self._controller(best)
        if len(wanted) == 1:  # it had no rival, so the method's own ranking decides
            best = self._search.algorithm.nominate(self._search.encoding, self.state, best)
            self._recent.clear()
        while self._recent and self._recent[-1].score <= scores.max():
            self._recent.pop()
        self._recent.append(_Contender(self.generations, scores.max(), self._controller(best)))
        while self._recent[0].generation <= (1 - RECENT_SHARE) * self.generations:
            self._recent.popleft()

    def champion(self) -> Controller:
        """The best candidate of the latest quarter of the generations; of equals, the latest.

        Old scores are forgotten, since they mean nothing if they were relative, as in a tournament.
        """
        return _known(self._recent[0].controller if self._recent else None)

    def best(self) -> Controller:
        """The candidate that scored `best_fitness`, for scores that compare across generations."""
        return _known(self._best)

    def _current(self) -> Run:
        return self._run._replace(
            search=self.state,
            generations=np.int32(self.generations),
            best_fitness=Score.of(self.best_fitness).value,
        )

    def _controller(self, genome: Genome) -> Controller:
        return Controller(self._search.encoding, genome, int(self._search.seed), self._interface)


def _known(champion: Controller | None) -> Controller:
    if champion is None:
        raise SaneJaxError("There is no champion until a finite score has been told.")
    return champion


class _Spaces(Task):
    """All of a task that an algorithm needs in order to choose its encoding."""

    observation_space: Box = setting()  # type: ignore[misc]
    action_space: ActionSpace = setting()  # type: ignore[misc]

    default_max_steps = 1
    deterministic = True

    def check(self) -> None:
        if not isinstance(self.observation_space, Box):
            raise SettingError("observation_space", "must be a sane_jax.Box.")
        check_action_space("action_space", self.action_space)

    def reset(self, key: PRNGKeyArray) -> Float[Array, " inputs"]:
        return jnp.zeros(self.observation_space.size)

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> tuple[Array, Array, Array]:
        return state, jnp.zeros(()), jnp.array(True)
