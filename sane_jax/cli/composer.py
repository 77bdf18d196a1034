"""Hydra's config loader, taught to start from a saved run and to take FILE.py:NAME as a choice."""

import copy
import re
from collections.abc import Sequence
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Override, OverrideType, ValueType
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.settings import Settings, section_of, with_defaults
from sane_jax.cli.user_code import UserCode, is_user_target
from sane_jax.errors import SaneJaxError

SECTIONS = ("algo", "task", "policy")
# An adapter's parameters are known only once its environment is made, so any may be added.
_OPEN_KEY = re.compile(r"(task\.(params|options)|algo\.options)\.\w+")


class Composer(ConfigLoaderImpl):
    """Composing imports no user's file, so any key under its section is taken and checked later."""

    def __init__(self, search_path: ConfigSearchPath, saved: dict[str, Any], shows: bool) -> None:
        """`shows` lists the settings of users' classes too, for --help."""
        super().__init__(search_path)
        self._saved, self._shows = saved, shows
        self._given: dict[str, Any] = {}  # what the composition under way takes from no YAML file
        self._shapes: dict[tuple[str, ...], tuple[DictConfig, bool]] = {}
        self._parsed: dict[str, Override] = {}

    def load_job_config(self, sweep: DictConfig, number: int, lines: Sequence[str]) -> DictConfig:
        """What Hydra would compose for a job of a sweep. It is good only until the next call.

        Composing takes far longer than a small job does, so jobs that pick the same config groups
        share one composition, into which each one's values are set in turn.
        """
        for line in set(lines) - self._parsed.keys():
            self._parsed[line] = OverridesParser.create().parse_override(line)
        overrides = [self._parsed[line] for line in lines]
        values = {each.input_line: each for each in overrides if self._is_plain_value(each)}
        shape = tuple(values[line].get_key_element() if line in values else line for line in lines)
        if shape not in self._shapes:
            config = self.load_sweep_config(sweep, list(lines))
            self._shapes[shape] = config, "${hydra:" in str(OmegaConf.to_container(config))
        config, asks_hydra = self._shapes[shape]
        for override in values.values():
            OmegaConf.update(config, override.key_or_group, override.value())
        hydra, naming = config.hydra, config.hydra.job.config.override_dirname
        hydra.overrides.task = list(lines)
        hydra.job.id = hydra.job.num = number
        hydra.job.override_dirname = get_overrides_dirname(
            overrides, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        if asks_hydra or "${hydra:" in " ".join(lines):
            HydraConfig.instance().set_config(copy.deepcopy(config))
        return config

    def _is_plain_value(self, override: Override) -> bool:
        if override.is_delete() or override.package or isinstance(override.value(), dict | list):
            return False
        key = override.key_or_group
        return "." in key or not self.repository.group_exists(key)

    def _parse_overrides_and_create_caching_repo(
        self, config_name: str | None, overrides: list[str]
    ) -> tuple[list[Override], Any]:
        parsed, repository = super()._parse_overrides_and_create_caching_repo(
            config_name, overrides
        )
        self._given = dict(self._saved)
        parsed = [self._choose(each) if each.key_or_group in SECTIONS else each for each in parsed]
        users = tuple(f"{name}." for name in SECTIONS if self._is_users(name))
        for each in parsed:
            is_open = each.key_or_group.startswith(users) or _OPEN_KEY.fullmatch(each.key_or_group)
            if is_open and each.type == OverrideType.CHANGE:
                each.type = OverrideType.FORCE_ADD
        return parsed, repository

    def _choose(self, override: Override) -> Override:
        """Drop what was saved of a section that is chosen anew, and turn a file into a target."""
        name, choice = override.key_or_group, override.value()
        if override.is_delete() or isinstance(choice, dict):
            return override
        replaced = section_of(self._given, name)
        self._given = {key: value for key, value in self._given.items() if key not in replaced}
        if isinstance(choice, ChoiceSweep):  # the sweep's own config takes the first choice
            choice = override._convert_value(choice.list[0])
        elif override.is_sweep_override() or isinstance(choice, list):
            return override
        if choice is None and name != "policy":
            raise SaneJaxError(f"{name}=null leaves nothing to run. See --help for the choices.")
        override.value_type, override._value = (
            ValueType.ELEMENT,
            None if choice is None else str(choice),
        )
        if choice is None:
            override.type = OverrideType.DEL
        elif is_user_target(str(choice)):
            self._given[name] = {"_target_": choice}
            override.type, override.key_or_group = OverrideType.CHANGE, f"{name}._target_"
        return override

    def _is_users(self, name: str) -> bool:
        section = self._given.get(name)
        return isinstance(section, dict) and is_user_target(str(section.get("_target_")))

    def _compose_config_from_defaults_list(self, defaults: list[Any], repo: Any) -> DictConfig:
        """What is given lies over the verb's own config, and under the chosen groups."""
        compose = super()._compose_config_from_defaults_list
        if not self._given:
            return compose(defaults, repo)
        kept = [each for each in defaults if each.override_key not in self._given]
        groups = 1 + max((index for index, each in enumerate(kept) if each.primary), default=0)
        config = compose(kept[:groups], repo)
        config.merge_with(self._given, compose(kept[groups:], repo))
        if self._shows:
            config.merge_with(with_defaults(Settings(self._given, ()).raw, UserCode()))
        return config
