"""Each job of a sweep, composed and checked.

Hydra takes far longer to compose a config than a small job takes to run. So jobs that pick the same
config groups share one composition, into which each one's values are set in turn.
"""

import copy
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hydra._internal.config_loader_impl import get_overrides_dirname
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.jobs import Job

if TYPE_CHECKING:
    from sane_jax.storage.durable import FolderJob


class Planner:
    def __init__(self, config: DictConfig, loader: ConfigLoader) -> None:
        self.config, self._loader = config, loader
        self._parse = functools.cache(OverridesParser.create().parse_override)
        self._is_group = functools.cache(lambda key: bool(loader.get_group_options(key)))
        self._compositions: dict[tuple[str, ...], tuple[DictConfig, bool]] = {}
        self._jobs: dict[int, Job] = {}
        self._checked: dict[int, FolderJob] = {}

    def job(self, number: int, overrides: Sequence[str]) -> Job:
        if number not in self._jobs:
            config = self.compose(number, overrides)
            folder = Path(str(config.hydra.sweep.dir), str(config.hydra.sweep.subdir))
            self._jobs[number] = Job.of(config, config.hydra, folder.absolute())
        return self._jobs[number]

    def checked(self, number: int, *, runs_here: bool = True) -> "FolderJob":
        if number not in self._checked:
            self._checked[number] = self._jobs[number].checked(runs_here=runs_here)
        return self._checked[number]

    def check(self, numbers: Iterable[int], *, runs_here: bool = True) -> None:
        # Setting JAX up for device=cpu hides the GPU, unless another job has found it by then.
        for number in sorted(numbers, key=lambda n: self._jobs[n].config.get("device") == "cpu"):
            self.checked(number, runs_here=runs_here)

    def compose(self, number: int, overrides: Sequence[str]) -> DictConfig:
        """What Hydra would compose for the job. It is good only until the next call."""
        parsed = [self._parse(override) for override in overrides]
        values = [override for override in parsed if self._is_plain_value(override)]
        shape = tuple(
            override.get_key_element() if override in values else line
            for override, line in zip(parsed, overrides, strict=True)
        )
        if shape not in self._compositions:
            config = self._loader.load_sweep_config(self.config, list(overrides))
            self._compositions[shape] = config, "${hydra:" in str(OmegaConf.to_container(config))
        config, asks_hydra = self._compositions[shape]
        for override in values:
            OmegaConf.update(config, override.key_or_group, override.value())
        hydra, naming = config.hydra, config.hydra.job.config.override_dirname
        hydra.overrides.task = list(overrides)
        hydra.job.id = hydra.job.num = number
        hydra.job.override_dirname = get_overrides_dirname(
            parsed, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        if asks_hydra or any("${hydra:" in override for override in overrides):
            HydraConfig.instance().set_config(copy.deepcopy(config))
        return config

    def _is_plain_value(self, override: Override) -> bool:
        key = override.key_or_group
        if override.is_delete() or override.package or isinstance(override.value(), dict | list):
            return False
        return "." in key or not self._is_group(key)
