"""The methods of the evosax library."""

import dataclasses
import inspect
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from sane_jax import trees
from sane_jax.algorithms.any_policy import AnyPolicy, first_mean
from sane_jax.algorithms.limits import LARGEST_POPULATION
from sane_jax.component import Options, setting
from sane_jax.encodings.raveled import Raveled
from sane_jax.encodings.real_genes import RealGenes, refining_step
from sane_jax.errors import SaneJaxError, SettingError, suggest
from sane_jax.failures import describe_failure
from sane_jax.protocols.algorithm import Genome, Proposal
from sane_jax.protocols.policy import Parameters, Policy

# For the methods that estimate a gradient. evosax's own rates are meant for far longer runs.
DEFAULT_LEARNING_RATE = 0.1
DEFAULT_POPULATIONS = 2  # of the Stein variational methods


class Wrapped(NamedTuple):
    """evosax searches x, from zero and with unit deviations. A genome is center + scale * x."""

    state: Any
    begun: Bool[Array, ""]
    center: Float[Array, "parts width"]
    scale: Float[Array, ""]

    def genomes(self, solutions: Float[Array, "size genes"]) -> Float[Array, "size parts width"]:
        return self.center[None] + self.scale * solutions.reshape(-1, *self.center.shape)


class Evosax(AnyPolicy):
    """One of evosax's methods, by its name there, such as "PGPE", "Open_ES" or "PSO"."""

    name: str = "SNES"
    population_size: int = setting(default=32, minimum=2, maximum=LARGEST_POPULATION)
    #: The unit in which the method measures weights, and so their first deviation.
    sigma: float = setting(default=1.0, above=0)
    #: Numbers for the method's constructor or its Params, and elite_ratio and Adam's learning_rate.
    options: dict[str, Any] = setting(default=Options())

    def check(self) -> None:
        options = self.options
        is_mapping = isinstance(options, dict)
        if not (is_mapping and all(isinstance(each, numbers.Real) for each in options.values())):
            raise SettingError("options", f"must map names to numbers, not {options!r}.")
        # Unpickling runs code. These are the methods with a trained network of their own.
        if "params_path" in inspect.signature(self._method()).parameters:
            problem = f"can't be {self.name}, whose own weights evosax keeps in a pickle."
            raise SettingError("name", problem)

    def encoding_for(self, policy: Policy, parameters: Parameters) -> Raveled:
        encoding = super().encoding_for(policy, parameters)
        try:
            jax.eval_shape(lambda: self.init(encoding, jax.random.key(0)))
        except SaneJaxError:
            raise
        except (AssertionError, TypeError, ValueError) as error:
            problem = f"={self.name} refuses its population_size or options: "
            raise SettingError("name", problem + describe_failure(error)) from error
        return encoding

    def init(self, encoding: RealGenes, key: PRNGKeyArray) -> Wrapped:
        return self._around(first_mean(encoding, self.sigma, key), self.sigma, key)

    def init_from(self, encoding: RealGenes, genome: Genome, key: PRNGKeyArray) -> Wrapped:
        return self._around(genome, self.sigma * refining_step(genome), key)

    def ask(self, encoding: RealGenes, state: Wrapped, key: PRNGKeyArray) -> Proposal:
        method, params = self._built(encoding.genes)
        solutions, asked = method.ask(key, state.state, params)
        if _keeps_population(method):  # whose first members must be scored before it can begin
            solutions = jnp.where(state.begun, solutions, state.state.population)
        return Proposal(state.genomes(solutions), (solutions, asked))

    def tell(
        self,
        encoding: RealGenes,
        state: Wrapped,
        proposal: Proposal,
        fitness: Float[Array, " genomes"],
        key: PRNGKeyArray,
    ) -> Wrapped:
        (method, params), (solutions, asked) = self._built(encoding.genes), proposal.plan
        # evosax minimizes, and many of its methods do arithmetic on the costs themselves.
        finite = jnp.isfinite(fitness)
        worst = jnp.max(-fitness, where=finite, initial=-jnp.inf)
        costs = jnp.where(finite, -fitness, worst + jnp.maximum(worst + fitness.max(), 1))
        told = _typed(method.tell(key, solutions, costs, asked, params)[0], state.state)
        if _keeps_population(method):
            first = _typed(method.init(key, solutions, costs, params), state.state)
            told = trees.select(state.begun, told, first)
        return trees.select(finite.any(), state._replace(state=told, begun=jnp.array(True)), state)

    def shift_fitness(self, state: Wrapped, amount: Float[Array, ""]) -> Wrapped:
        costs = {
            field.name: getattr(state.state, field.name) - amount
            for field in dataclasses.fields(state.state)
            if "fitness" in field.name
        }
        return state._replace(state=state.state.replace(**costs))

    def nominate(self, encoding: RealGenes, state: Wrapped, best: Genome) -> Genome:
        """The mean, for a method that has just one."""
        if _keeps_population(self._built(encoding.genes)[0]) or state.state.mean.ndim > 1:
            return best
        return state.genomes(state.state.mean)[0]

    def _around(
        self, center: Genome, scale: Float[Array, ""] | float, key: PRNGKeyArray
    ) -> Wrapped:
        method, params = self._built(center.size)
        start_key, method_key = jax.random.split(jax.random.fold_in(key, 1))
        starts = jax.random.normal(start_key, (self.population_size, center.size)).at[0].set(0)
        if _keeps_population(method):
            state = method.init(method_key, starts, jnp.zeros(len(starts)), params)
        elif "num_populations" in vars(method):
            state = method.init(method_key, starts[: method.num_populations], params)
        else:
            state = method.init(method_key, starts[0], params)
        return Wrapped(_typed(state, state), jnp.array(False), center, jnp.asarray(scale, float))

    def _method(self) -> Any:
        try:
            from evosax.algorithms import algorithms
        except ImportError as error:
            advice = "Install it with: pip install 'sane-jax[evosax]'"
            raise SaneJaxError(f"This method needs evosax ({error}). {advice}") from error
        methods = algorithms | {each.__name__: each for each in algorithms.values()}
        if self.name not in methods:
            raise SettingError("name", f"is not in evosax. {suggest(self.name, algorithms)}")
        return methods[self.name]

    def _built(self, genes: int) -> tuple[Any, Any]:
        """evosax's object for the method, and its Params."""
        kind, options = self._method(), dict(self.options)
        accepted = inspect.signature(kind).parameters
        arguments = {name: options.pop(name) for name in accepted if name in options}
        size, known = self.population_size, [*accepted, "elite_ratio"]
        if "num_populations" in accepted:
            size //= arguments.setdefault("num_populations", DEFAULT_POPULATIONS)
        if "sampling_fn" in accepted:
            arguments["sampling_fn"] = lambda key: jax.random.normal(key, (genes,))
        if "optimizer" in accepted:
            known.append("learning_rate")
            if "std_schedule" in accepted or self.name == "PGPE" or "learning_rate" in options:
                rate = options.pop("learning_rate", DEFAULT_LEARNING_RATE)
                arguments["optimizer"] = optax.adam(rate)
        with jax.ensure_compile_time_eval():  # some work out their sizes in JAX
            method = kind(population_size=size, solution=jnp.zeros(genes), **arguments)
            method.elite_ratio = options.pop("elite_ratio", method.elite_ratio)
            params = method.default_params
        known += [field.name for field in dataclasses.fields(params)]
        for name in options.keys() - known:
            raise SettingError("options", f"of {self.name} have no {name}. {suggest(name, known)}")
        return method, params.replace(**options)


def _keeps_population(method: Any) -> bool:
    from evosax.algorithms.population_based.base import PopulationBasedAlgorithm

    return isinstance(method, PopulationBasedAlgorithm)


def _typed(state: Any, like: Any) -> Any:
    """evosax starts some of its arrays as Python numbers, but a run's types may never change."""
    return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), state, like)
