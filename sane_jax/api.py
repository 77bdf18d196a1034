"""Training from Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sane_jax.engine.afresh import unchanging_code
from sane_jax.protocols.algorithm import Algorithm
from sane_jax.protocols.task import Task
from sane_jax.training.experiment import Experiment
from sane_jax.training.progress import Progress
from sane_jax.training.result import Result
from sane_jax.training.start import start_from
from sane_jax.training.trainer import Observer, continue_training


@unchanging_code()
def train(
    algorithm: Algorithm,
    task: Task,
    *,
    device: str = "auto",
    init_from: Any = None,
    observe: Observer | None = None,
    **settings: Any,
) -> Result:
    """Evolve a controller. `settings` are the other fields of Experiment, such as policy and runs.

    `init_from` is a result or a run's folder, whose last populations go on (or whose best champion
    does, under another method); a champion; or the weights of the module given as `policy`. It
    keeps the scaling of the inputs. `observe` is called a few times a second.

    >>> import sane_jax
    >>> result = train(sane_jax.SANE(), sane_jax.CartPole(pole_length=1.0), seed=7, runs=3)
    >>> result.seeds.tolist(), int(result.champion(0)([0.0, 0.0, 0.1, 0.5]))
    ([7, 8, 9], 1)
    """
    experiment, runs = Experiment(algorithm=algorithm, task=task, **settings), None
    experiment.check_fits(device)
    if isinstance(init_from, str | os.PathLike):
        from sane_jax.storage.checkpoints import read_earlier

        init_from = read_earlier(Path(init_from).expanduser(), experiment)
    if init_from is not None:
        experiment, runs = start_from(experiment, init_from)
        experiment.check_fits(device)  # a champion may have brought a larger network
    return dict(continue_training([Progress(experiment, runs)], device=device, observe=observe))[0]


@unchanging_code()
def train_many(
    experiments: Sequence[Experiment], *, device: str = "auto", observe: Observer | None = None
) -> list[Result]:
    """Experiments that differ only in numbers share one compilation and one device batch."""
    for experiment in experiments:
        experiment.check_fits(device)
    results = dict(
        continue_training(list(map(Progress, experiments)), device=device, observe=observe)
    )
    return [results[index] for index in range(len(experiments))]
