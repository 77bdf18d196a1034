"""The settings that SANE and the standard GA share."""

from jaxtyping import Array, Float

from sane_jax.algorithms.limits import LARGEST_POPULATION, MOST_HIDDEN_UNITS
from sane_jax.component import setting
from sane_jax.encodings.labelled_bits import LabelledBits
from sane_jax.encodings.neurons import Neurons
from sane_jax.encodings.real_weights import RealWeights
from sane_jax.operators.breeding import SMALLEST_POPULATION
from sane_jax.policies.network import Network
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.protocols.task import Task

DEFAULT_MUTATION_RATE = {"bits": 0.001, "real": 0.1}


class NeuronSearch(Algorithm):
    """A search over networks of hidden neurons, with the SANE paper's defaults."""

    population_size: int = setting(
        default=200, minimum=SMALLEST_POPULATION, maximum=LARGEST_POPULATION
    )
    hidden_units: int = setting(default=8, minimum=1, maximum=MOST_HIDDEN_UNITS)
    #: The chance that a child's gene changes; by default 0.001 a bit, or 0.1 a real weight.
    mutation_rate: float | None = setting(default=None, minimum=0, maximum=1)
    neurons: str = setting(default="bits", choices=("bits", "real"))
    connections: int = setting(default=5, minimum=1, maximum=256)
    weight_range: float = setting(default=2.5, above=0)
    recurrent: bool = False

    @property
    def rate(self) -> Float[Array, ""] | float:
        default = DEFAULT_MUTATION_RATE[self.neurons]
        return default if self.mutation_rate is None else self.mutation_rate

    def encoding(self, task: Task) -> Neurons:
        network = Network.for_task(task, recurrent_units=self.hidden_units * self.recurrent)
        if self.neurons == "real":
            return RealWeights(
                policy=network, parts=self.hidden_units, weight_range=self.weight_range
            )
        return LabelledBits(
            policy=network,
            parts=self.hidden_units,
            connections=self.connections,
            weight_range=self.weight_range,
        )
