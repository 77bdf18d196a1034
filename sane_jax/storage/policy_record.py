"""policy.safetensors: how a user's own policy or encoding acted, to notice that it was edited.

Saved weights mean something only under the code that they were trained with.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sane_jax import trees
from sane_jax.component import is_own
from sane_jax.engine.afresh import call_afresh, trace_afresh, unchanging_code
from sane_jax.protocols.algorithm import Encoding, Genome, Genomes
from sane_jax.protocols.policy import Memory
from sane_jax.storage.archive import read_archive, write_archive
from sane_jax.storage.edits.task_code import summarize, traced_change

POLICY_FILE = "policy.safetensors"
_GENOMES, _STEPS = 16, 3
_MOST_BYTES = 2**20  # of genomes, beyond which two will do
_TOLERANCE = 0.01  # of the largest action, since a GPU may multiply in low precision
_MOST_FLIPS = 1  # of near ties, which rounding may decide


@unchanging_code()
def record_policy(folder: Path, encoding: Encoding, input_count: int) -> None:
    if is_own(type(encoding)) and is_own(type(encoding.policy)):
        return
    inputs = np.random.default_rng(0).uniform(-1, 1, (_STEPS, input_count))
    if normalizer := encoding.policy.normalizer:
        center = 0 if normalizer.center is None else normalizer.center
        inputs = (inputs - normalizer.offset) / normalizer.scale + center
    genomes = call_afresh(lambda each: each.sample(jax.random.key(0), _GENOMES), encoding)
    if trees.count_bytes(genomes) > _MOST_BYTES:
        genomes = trees.take(genomes, np.s_[:2])
    cases = encoding, jax.device_get(genomes), inputs.astype(jnp.result_type(float))
    code, actions = summarize(trace_afresh(_act, *cases)), call_afresh(_act, *cases)
    write_archive(
        folder / POLICY_FILE, "policy", {"cases": cases, "code": code, "actions": actions}
    )


@unchanging_code()
def policy_change(folder: Path) -> str | None:
    """Words for the user, if the classes as they are now would make its champions act otherwise."""
    if not (folder / POLICY_FILE).exists():
        return None
    saved = read_archive(folder / POLICY_FILE, "policy")
    cases, then = saved["cases"], saved["actions"]
    if saved["code"]["x64"] != jax.config.values["jax_enable_x64"]:
        return None  # its random numbers are all different
    words = f"{type(cases[0].policy).__name__} has been edited since this was trained"
    try:
        code, now = summarize(trace_afresh(_act, *cases)), np.asarray(call_afresh(_act, *cases))
    except (TypeError, ValueError, LookupError):  # it no longer takes the saved weights
        return words
    if now.shape != then.shape or traced_change(saved["code"], code):
        return words
    allowed = _TOLERANCE * np.max(abs(then), where=np.isfinite(then), initial=0)
    flips = np.sum(~np.isclose(now, then, 0, allowed, equal_nan=True))
    return words if flips > _MOST_FLIPS else None


def _act(
    encoding: Encoding, genomes: Genomes, inputs: Float[Array, "steps inputs"]
) -> Float[Array, "genomes steps ..."]:
    def play(genome: Genome) -> Array:
        policy, parameters = encoding.policy, encoding.decode(genome)

        def step(memory: Memory, observation: Array) -> tuple[Memory, Array]:
            action, memory = policy.act(parameters, memory, observation, jax.random.key(0))
            return memory, jnp.asarray(action, float)

        return jax.lax.scan(step, policy.reset(parameters), inputs)[1]

    return jax.vmap(play)(genomes)
