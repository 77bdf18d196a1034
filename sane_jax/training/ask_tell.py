"""The search without the engine, for users who evaluate networks elsewhere."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from sane_jax import trees
from sane_jax.component import Component, setting
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.protocols.algorithm import Algorithm, Encoding, Proposal, SearchState
from sane_jax.protocols.policy import Policy
from sane_jax.protocols.task import Task
from sane_jax.spaces import ActionSpace, Box, check_action_space
from sane_jax.training.controller import Controller
from sane_jax.training.keys import Purpose, derive_key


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
        self, algorithm: Algorithm, observation_space: Box, action_space: ActionSpace, seed: int = 0
    ) -> None:
        if not isinstance(algorithm, Algorithm):
            raise SettingError("algorithm", "must be an instance of one, such as sane_jax.SANE().")
        spaces = _Spaces(observation_space=observation_space, action_space=action_space, seed=seed)
        encoding = algorithm.encoding(spaces)
        if type(encoding.policy).learn is not Policy.learn:
            problem = "learns during its episodes, so it must play them itself. Use sane_jax.train."
            raise SettingError(type(algorithm).__name__, problem)
        self._searcher = _Searcher(algorithm=algorithm, encoding=encoding, seed=np.uint32(seed))
        #: The algorithm's own state: its population, or its distribution.
        self.state: SearchState = _init(self._searcher)
        self.generations = 0
        self.best_fitness = -np.inf
        self._champion: Controller | None = None
        self._asked: tuple[Proposal, np.ndarray] | None = None

    def ask(self) -> list[Controller]:
        """This generation's candidates. They stay the same until `tell`."""
        proposal = jax.device_get(_ask(self._searcher, self.state, self.generations))
        wanted = np.arange(trees.length(proposal.genomes))
        if proposal.starts is not None:
            wanted = wanted[proposal.starts > 0]
        self._asked = proposal, wanted
        return [self._controller(proposal, index) for index in wanted]

    def tell(self, fitness: ArrayLike) -> None:
        """One score for each candidate, in order. Higher is better, and NaN ranks last."""
        if self._asked is None:
            raise SaneJaxError("There is nothing to tell about. Call ask before each tell.")
        proposal, wanted = self._asked
        given = np.asarray(fitness, np.float32)
        if given.shape != wanted.shape:
            problem = f"must hold one number for each of {len(wanted):,} candidates"
            raise SettingError("fitness", f"{problem}, and has the shape {given.shape}.")
        scores = np.full(trees.length(proposal.genomes), -np.inf, np.float32)
        scores[wanted] = np.where(np.isfinite(given), given, -np.inf)
        self.state = _tell(self._searcher, self.state, self.generations, proposal, scores)
        self.generations, self._asked = self.generations + 1, None
        if scores.max() > self.best_fitness:
            self.best_fitness = float(scores.max())
            self._champion = self._controller(proposal, scores.argmax())

    def champion(self) -> Controller:
        """The candidate with the best score so far, which a noisy score flatters."""
        if self._champion is None:
            raise SaneJaxError("There is no champion until a finite score has been told.")
        return self._champion

    def _controller(self, proposal: Proposal, index: Any) -> Controller:
        genome = trees.take(proposal.genomes, index)
        return Controller(self._searcher.encoding, genome, int(self._searcher.seed))


class _Spaces(Task):
    """All of a task that an algorithm needs in order to choose its encoding."""

    observation_space: Box = setting()  # type: ignore[misc]
    action_space: ActionSpace = setting()  # type: ignore[misc]
    seed: int = setting(minimum=0, maximum=2**32 - 1)

    default_max_steps = 1

    def check(self) -> None:
        if not isinstance(self.observation_space, Box):
            raise SettingError("observation_space", "must be a sane_jax.Box.")
        check_action_space("action_space", self.action_space)

    def reset(self, key: PRNGKeyArray) -> Float[Array, " inputs"]:
        return jnp.zeros(self.observation_space.size)

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> tuple[Array, Array, Array]:
        return state, jnp.float32(0), jnp.array(True)


class _Searcher(Component):
    """Draws the keys that `train` would, so the same scores lead to the same search."""

    algorithm: Algorithm
    encoding: Encoding
    seed: np.uint32

    def init(self) -> SearchState:
        return self.algorithm.init(self.encoding, derive_key(self.seed, Purpose.INIT, 0))

    def ask(self, state: SearchState, generation: int) -> Proposal:
        key = derive_key(self.seed, Purpose.ASK, generation)
        return self.algorithm.ask(self.encoding, state, key)

    def tell(
        self, state: SearchState, generation: int, proposal: Proposal, fitness: Array
    ) -> SearchState:
        key = derive_key(self.seed, Purpose.TELL, generation)
        return self.algorithm.tell(self.encoding, state, proposal, fitness, key)


_init, _ask, _tell = jax.jit(_Searcher.init), jax.jit(_Searcher.ask), jax.jit(_Searcher.tell)
