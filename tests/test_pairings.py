"""Every method with every policy that it takes, and from given weights."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from test_policies import CARTPOLE, KEY, Spot

import sane_jax
from sane_jax import CCGA, CMA, ES, GA, MLP, Conv, CoSyNE, Linear, Recurrent, trees
from sane_jax.training.pairing import pair

ANY_POLICY = {
    "es": ES,
    "ga": GA,
    "cosyne": CoSyNE,
    "cma": CMA,
    "evosax": lambda: pytest.importorskip("evosax") and sane_jax.Evosax(name="PGPE"),
    "ccga": CCGA,
    "ccga by units": lambda: CCGA(inner=CMA(), split="units"),
}
OWN_NETWORK = "SANE SANEBlueprints ESP GENITOR Grow AHC1 AHC2 QLearning".split()  # noqa: SIM905
METHODS = ANY_POLICY | {name: getattr(sane_jax, name) for name in OWN_NETWORK}


def own_module():
    pytest.importorskip("flax")
    from test_modules import LinenMemory

    return LinenMemory()


POLICIES = {
    "linear": Linear,
    "mlp": MLP,
    "recurrent": Recurrent,
    "conv": Conv,
    "module": own_module,
}


def quick_and_slow(names, *quick):
    return [pytest.param(x, marks=[] if x in quick else [pytest.mark.showcase]) for x in names]


def types_of(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)


def check_one_generation(algorithm, encoding, task):
    """Traces a generation, which must leave the state's types as they were."""

    def generation(key):
        state = algorithm.init(encoding, key)
        proposal = algorithm.ask(encoding, state, key)
        fitness, genome = jnp.zeros(trees.length(proposal.genomes)), trees.take(proposal.genomes, 0)
        after = algorithm.tell(
            encoding, algorithm.shift_fitness(state, fitness[0]), proposal, fitness, key
        )
        assert types_of(after) == types_of(state)
        assert types_of(algorithm.init_from(encoding, genome, key)) == types_of(state)
        assert types_of(algorithm.nominate(encoding, after, genome)) == types_of(genome)

        parameters = encoding.decode(genome)
        memory, seen = encoding.policy.reset(parameters), jnp.zeros(task.observation_space.size)
        action, remembered = encoding.policy.act(parameters, memory, seen, key)
        assert types_of(remembered) == types_of(memory)
        assert action.shape == task.action_space.sample(key).shape

    jax.eval_shape(generation, KEY)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("method", ANY_POLICY)
def test_a_method_of_plain_weights_takes_any_policy(method, policy):
    algorithm = ANY_POLICY[method]()
    check_one_generation(algorithm, pair(algorithm, Spot(), POLICIES[policy]()).encoding, Spot())


@pytest.mark.parametrize("method", quick_and_slow(METHODS, "es", "cma", "Grow", "SANE"))
def test_a_method_works_in_double_precision(method):
    with jax.enable_x64(True):
        algorithm = METHODS[method]()
        policy = Recurrent(hidden=2) if method in ANY_POLICY else None
        check_one_generation(algorithm, pair(algorithm, CARTPOLE, policy).encoding, CARTPOLE)


@pytest.mark.parametrize("method", quick_and_slow(METHODS, "ga", "SANE", "Grow", "ccga by units"))
def test_a_method_starts_close_to_its_own_champion(method):
    algorithm = METHODS[method]()
    encoding = pair(algorithm, CARTPOLE, Linear() if "units" in method else None).encoding

    @jax.jit
    def first_genomes(key):
        given, stranger = (trees.take(encoding.sample(key, 2), each) for each in (0, 1))
        proposal = algorithm.ask(encoding, algorithm.init_from(encoding, given, key), key)
        return given, stranger, proposal.genomes

    given, stranger, proposed = first_genomes(jax.random.key(0, impl="philox4x32"))
    champion = sane_jax.Controller(encoding, given)
    assert pair(algorithm, CARTPOLE, None, champion).genome is not None

    def distance(genome, other):
        """The median from each part of a genome to the closest part of another."""
        genome, other = (
            np.hstack([np.reshape(x, (len(x), -1)) for x in jax.tree.leaves(each)])
            for each in (genome, other)
        )
        gaps = (
            genome[:, None] != other if genome.dtype == np.uint32 else abs(genome[:, None] - other)
        )
        return np.median(gaps.mean(axis=-1).min(axis=1))

    assert distance(trees.take(proposed, 0), given) <= 0.5 * distance(stranger, given)


@pytest.mark.parametrize(
    "method", quick_and_slow(["GENITOR", "ESP", "Grow", "cma", "ccga", "evosax"], "GENITOR")
)
def test_moving_the_zero_of_fitness_midway_changes_nothing(method):
    algorithm = {
        "GENITOR": lambda: sane_jax.GENITOR(population_size=6),
        "ESP": lambda: sane_jax.ESP(population_size=4, trials=1, patience=12),
        "Grow": lambda: sane_jax.Grow(patience=2),
        "cma": lambda: CMA(patience=2, doublings=0),
        "ccga": lambda: CCGA(inner=sane_jax.GENITOR(population_size=4)),
        "evosax": lambda: ANY_POLICY["evosax"]().replace(name="HillClimbing"),
    }[method]()
    encoding = algorithm.encoding(CARTPOLE)

    def search(drop):
        def generation(state, number):
            key = jax.random.fold_in(jax.random.key(0, impl="philox4x32"), number)
            state = algorithm.shift_fitness(state, jnp.where(number == 5, -drop, 0))
            proposal = algorithm.ask(encoding, state, key)
            fitness = jnp.round(8 * proposal.genomes.sum(axis=(1, 2))) - drop * (number >= 5)
            return algorithm.tell(encoding, state, proposal, fitness, key), proposal.genomes

        return jax.lax.scan(generation, algorithm.init(encoding, KEY), jnp.arange(20))[1]

    search = jax.jit(search)
    np.testing.assert_allclose(search(4096.0), search(0.0), atol=1e-3)
