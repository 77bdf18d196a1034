"""A verb's arguments, and Hydra run on them. Unlike `hydra.main`, it composes once."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_automatic_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus, run_job
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode, TaskFunction
from omegaconf import DictConfig, OmegaConf

from sane_jax.cli.composer import Composer
from sane_jax.cli.folders import quoted
from sane_jax.errors import SaneJaxError, SettingError
from sane_jax.storage.files import check_unused

_PATH_KEYS = (
    "run",
    "resume",
    "init_from",
    "hydra.run.dir",
    "hydra.sweep.dir",
    "hydra.sweep.subdir",
)

#: Surrounds a sweep, and gives the function that its launcher calls for each job.
Sweeping = Callable[[DictConfig, HydraContext], contextlib.AbstractContextManager[TaskFunction]]


class Command:
    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = list(map(_with_path_as_typed, arguments))
        self.flags, unknown = get_args_parser().parse_known_intermixed_args(self.arguments)
        for flag in unknown + ["--experimental-rerun"] * bool(self.flags.experimental_rerun):
            key = flag.lstrip("-").partition("=")[0]
            raise SaneJaxError(f"{flag} is not a flag. Write settings as {key}=VALUE.")
        self.overrides = OverridesParser.create().parse_overrides(self.flags.overrides)
        self.typed: dict[str, Any] = {each.key_or_group: each.value() for each in self.overrides}
        self.trusts = self.typed.get("trust") is True

    def folder(self, key: str) -> Path | None:
        if not isinstance(self.typed.get(key), str | None):
            raise SettingError(key, "takes one folder at a time.")
        return Path(self.typed[key]).expanduser() if self.typed.get(key) else None

    def composer(self, saved: dict[str, Any] | None = None) -> Composer:
        version.setbase("1.3")
        main = self.flags.config_path or "pkg://sane_jax.conf"
        search_path = create_automatic_config_search_path(None, __name__, main)
        if self.flags.config_dir:
            folder = Path(self.flags.config_dir).absolute()
            if not folder.is_dir():
                raise SettingError("--config-dir", f"names {folder}, which is not a folder.")
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
        shows = self.flags.help or self.flags.cfg is not None
        return Composer(search_path, saved or {}, shows)

    def run(
        self,
        config_name: str,
        job: TaskFunction,
        saved: dict[str, Any] | None = None,
        sweeping: Sweeping | None = None,
    ) -> None:
        """Call `job` with the config, or with each of a sweep's. Overrides apply over `saved`."""
        flags, name = self.flags, self.flags.config_name or config_name
        hydra = Hydra(config_name, self.composer(saved))
        if flags.help or flags.hydra_help:
            (hydra.app_help if flags.help else hydra.hydra_help)(name, get_args_parser(), flags)
        elif flags.cfg:
            hydra.show_cfg(name, flags.overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, name, flags.overrides)
        elif flags.shell_completion:
            hydra.shell_completion(name, flags.overrides)
        else:
            mode = RunMode.MULTIRUN if flags.multirun else RunMode.RUN
            overrides = flags.overrides + ["hydra.mode=MULTIRUN"] * flags.multirun
            config = hydra.compose_config(
                name, overrides, mode, True, validate_sweep_overrides=False
            )
            config.hydra.mode = config.hydra.mode or mode
            Composer.validate_sweep_overrides_legal(self.overrides, config.hydra.mode, True)
            context = HydraContext(hydra.config_loader, Callbacks(config))
            if config.hydra.mode == RunMode.RUN:
                _run_one(config, context, job)
            elif "hydra.run.dir" in self.typed and "hydra.sweep.dir" not in self.typed:
                problem = "is for a single job. With -m, use hydra.sweep.dir."
                raise SettingError("hydra.run.dir", problem)
            else:
                with sweeping(config, context) if sweeping else _unused(config, job) as function:
                    _run_many(config, context, function)


def typed_overrides(hydra: Any = None) -> list[str]:
    """Those of the job under way, or of another `hydra` node, with no interpolation resolved."""
    return OmegaConf.to_container((hydra or HydraConfig.get()).overrides.task)  # type: ignore[return-value]


def _run_one(config: DictConfig, context: HydraContext, job: TaskFunction) -> None:
    details = {"config": config, "config_name": config.hydra.job.config_name}
    context.callbacks.on_run_start(**details)
    returned = run_job(job, config, "hydra.run.dir", None, context)
    context.callbacks.on_run_end(**details, job_return=returned)
    if returned.status == JobStatus.FAILED:
        raise returned._return_value  # the property would print the overrides first


def _run_many(config: DictConfig, context: HydraContext, job: TaskFunction) -> None:
    details = {"config": config, "config_name": config.hydra.job.config_name}
    context.callbacks.on_multirun_start(**details)
    plugins = Plugins.instance()
    sweeper = plugins.instantiate_sweeper(hydra_context=context, task_function=job, config=config)
    sweeper.sweep(typed_overrides(config.hydra))
    context.callbacks.on_multirun_end(**details)


@contextlib.contextmanager
def _unused(config: DictConfig, job: TaskFunction) -> Iterator[TaskFunction]:
    check_unused("hydra.sweep.dir", Path(config.hydra.sweep.dir))
    yield job


def _with_path_as_typed(argument: str) -> str:
    """Hydra would read 2027_01_04 as a number, and a,b as a sweep."""
    key, _, text = argument.partition("=")
    is_grammar = text in ("", "null") or text[0] in "'\"" or "\\" in text or "${" in text
    if key.lstrip("+") not in _PATH_KEYS or is_grammar:
        return argument
    with contextlib.suppress(HydraException):
        if OverridesParser.create().parse_override(argument).value() == text:
            return argument
    return f"{key}={quoted(text)}"
