"""init_from: starting new runs from earlier populations, from a champion, or from weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from sane_jax import trees
from sane_jax.engine.afresh import call_afresh, jit_afresh
from sane_jax.errors import SettingError
from sane_jax.protocols.algorithm import Encoding, genome_shapes
from sane_jax.training.controller import Controller, same_inputs
from sane_jax.training.experiment import Experiment
from sane_jax.training.loop import Search
from sane_jax.training.pairing import Pairing, pair
from sane_jax.training.progress import Progress, named_leaves, rebuild
from sane_jax.training.result import Result
from sane_jax.training.run import Run


class Earlier(NamedTuple):
    """What an earlier experiment has left."""

    encoding: Encoding | None
    state: dict[str, np.ndarray]  # the leaves of its runs by path, if they were kept
    champion: Callable[[], Controller | None]  # of its best run, once it has been tested

    @classmethod
    def of(cls, result: Result) -> "Earlier":
        def champion() -> Controller | None:
            return result.champion(result.best_run) if result.has_champion.any() else None

        state = named_leaves(result.state) if isinstance(result.origin, Progress) else {}
        return cls(result.champions.encoding, state, champion)

    def part(self, name: str, like: Any) -> Any:
        """One field of its runs, if each run's is `like` this."""
        leaves = {path: leaf for path, leaf in self.state.items() if path.split(".")[0] == name}
        found = rebuild({name: like}, leaves) if leaves else None
        return found and found[name]

    def best_champion(self) -> Controller | None:
        """By its test or, if the experiment never ended, by its score so far."""
        if (tested := self.champion()) or not self.state or self.encoding is None:
            return tested
        encoding, scores = self.encoding, self.state["champion_score"]
        genomes = self.part("champion", genome_shapes(encoding))
        if genomes is None or not np.isfinite(scores).any():
            return None
        return Controller(encoding, trees.take(genomes, scores.argmax()))


def start_from(experiment: Experiment, source: Any) -> tuple[Experiment, Run]:
    """The experiment with the source's scaling, and its runs before their first generation.

    `source` is a Result or an Earlier, whose populations are taken in turn if they fit the method
    and whose best champion is taken otherwise; or a Controller; or a module's own weights.
    """
    if isinstance(source, Result):
        source = Earlier.of(source)
    if not isinstance(source, Earlier):
        return _near(experiment, _paired(experiment, source))
    # With no policy given, the earlier network comes along with the champion.
    had_policy = source.encoding is not None and source.encoding.policy.layout is not None
    needs_policy = had_policy and experiment.policy is None
    if not needs_policy and (carried := _carried_over(experiment, source)):
        return carried
    problem = "holds another kind or size of population"
    if (champion := source.best_champion()) is None:
        raise SettingError("init_from", f"{problem}, and no champion. Keep its algo settings.")
    try:
        pairing = _paired(experiment, champion)
    except SettingError as error:
        if experiment.policy is not None:
            raise
        raise SettingError("init_from", f"{problem}. Keep its algo settings. ({error})") from None
    # The champion has brought its network along, which the populations may fit.
    return _carried_over(experiment.keeping(pairing.encoding), source) or _near(experiment, pairing)


def _carried_over(experiment: Experiment, earlier: Earlier) -> tuple[Experiment, Run] | None:
    found = earlier.part("search", experiment.shapes.run.search)
    if found is None:
        return None
    if earlier.encoding is not None:
        if not _same_network(experiment.search.encoding, earlier.encoding):
            return None
        experiment = experiment.keeping(experiment.search.encoding.scaled_like(earlier.encoding))
    turns = np.arange(experiment.runs) % trees.length(found)
    # The populations stay on the host, since those of all runs together may not fit a device.
    blank = jax.device_get(call_afresh(Search.begin_with, experiment.search, ()))
    runs = trees.stack_on_host([blank] * experiment.runs)
    return experiment, runs._replace(search=trees.take(found, turns))


def _same_network(own: Encoding, earlier: Encoding) -> bool:
    """Whether genes mean the same in both, which the length of a genome does not tell."""

    def shapes(encoding: Encoding) -> list[tuple[str, tuple[int, ...]]]:
        leaves = jax.tree.leaves_with_path(jax.eval_shape(encoding.decode, genome_shapes(encoding)))
        return [(jax.tree_util.keystr(path, simple=True), leaf.shape) for path, leaf in leaves]

    reads, read = own.policy.layout, earlier.policy.layout
    if reads is None or read is None:
        return reads is read
    return same_inputs(read, reads) and shapes(own) == shapes(earlier)


def _paired(experiment: Experiment, source: Any) -> Pairing:
    parts = experiment.algorithm, experiment.task, experiment.policy
    return pair(*parts, source, experiment.max_steps)


def _near(experiment: Experiment, pairing: Pairing) -> tuple[Experiment, Run]:
    encoding, genome = pairing
    experiment = experiment.keeping(encoding, refining=True)
    searches = (experiment.search.replace(seed=np.uint32(seed)) for seed in experiment.seeds)
    begin = jit_afresh(Search.begin_near)
    runs = [jax.device_get(begin(search, genome)) for search in searches]
    search = experiment.search
    is_tight = search.max_episodes < experiment.shapes.slots
    if is_tight and not call_afresh(Search.propose, search, runs[0]).step_limits.any():
        problem = f"must cover one generation, and {search.goal.trials:,} episodes to validate"
        raise SettingError("max_episodes", f"{problem} init_from.")
    return experiment, trees.stack_on_host(runs)
