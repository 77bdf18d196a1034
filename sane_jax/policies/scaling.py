"""Fitting a policy to a task's spaces, and to the usual range of its observations."""

import numpy as np
from jaxtyping import Float

from sane_jax.errors import SettingError
from sane_jax.normalizer import Normalizer
from sane_jax.protocols.policy import Policy
from sane_jax.protocols.task import Task
from sane_jax.random_play import play_at_random


def fit_policy(policy: Policy, task: Task) -> Policy:
    """The policy with the task's spaces. It keeps a normalizer that it was given."""
    normalizer, inputs = (
        policy.normalizer or normalizer_for(task, policy.centered),
        task.observation_space,
    )
    if normalizer.size != inputs.size:
        problem = f"reads {normalizer.size:,} inputs, but the task shows {inputs.size:,}."
        raise SettingError("policy", problem)
    return policy.replace(
        normalizer=normalizer, action_space=task.action_space, layout=inputs.layout
    )


def normalizer_for(task: Task, centered: bool) -> Normalizer:
    """Maps the task's observations onto 0..1, or onto -1..1 if `centered`."""
    return Normalizer.of_range(*observation_range(task), bottom=-1 if centered else 0)


def observation_range(
    task: Task, resolution: float | None = None
) -> tuple[Float[np.ndarray, " inputs"], Float[np.ndarray, " inputs"]]:
    """The task's bounds or, where it has none, two deviations around the mean of random play.

    An input whose deviation is below `resolution` times its mean counts as a constant.
    """
    space = task.observation_space
    if space.bounded.all():
        return np.array(space.low), np.array(space.high)
    play = play_at_random(task)
    seen = np.ma.masked_invalid(play.observations[play.played].astype(float))
    mean, deviation = seen.mean(axis=0).filled(0), seen.std(axis=0).filled(0)
    # An input that varies only in its last bit or so shows rounding errors, and not a signal.
    resolution = resolution or float(np.finfo(play.observations.dtype).eps)
    constant = deviation <= resolution * abs(mean) + 1e-12
    deviation = np.where(constant, np.maximum(abs(mean), 1) / 2, deviation)
    # Rounding keeps a symmetric input centred on zero, and hides machines' last-bit differences.
    deviation = np.array([float(f"{each:.2g}") for each in deviation])
    middle = np.round(mean / deviation) * deviation
    low, high = middle - 2 * deviation, middle + 2 * deviation
    return np.where(space.bounded, space.low, low), np.where(space.bounded, space.high, high)
