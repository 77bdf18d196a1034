"""Hydra's errors, in one line each."""

import re

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sane_jax.cli.user_code import is_user_target
from sane_jax.errors import suggest

HYDRA_ERRORS = (HydraException, OmegaConfBaseException)


def explain(error: Exception) -> str:
    message, cause = str(error).strip(), error.__cause__
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.rpartition("/")
        return f"{group}={choice} is unknown. {suggest(choice, error.options)}"
    if isinstance(error, OverrideParseException):
        return f"Can't read {error.override!r}. Write key=value, and quote unusual values."
    unknown = re.match(r"Could not override '(.+?)'", message)
    if unknown and isinstance(cause, OmegaConfBaseException):
        siblings = cause.parent_node  # type: ignore[attr-defined]
        if OmegaConf.is_dict(siblings):
            return f"{unknown[1]} is not a setting. {_advice(unknown[1], siblings)}"
    return " ".join(message.split("\n\n")[0].splitlines()[:3])


def _advice(key: str, siblings: DictConfig) -> str:
    settings = {str(name): value for name, value in siblings.items_ex(resolve=False)}
    if not settings and key.startswith("policy."):
        return "First choose a policy, as in policy=mlp."
    advice = suggest(key.split(".")[-1], settings.keys() - {"_target_", "hydra"})
    for name in ("task", "algo", "policy"):
        section = settings[name] if OmegaConf.is_dict(settings.get(name)) else {}
        unread_file = is_user_target(str(section.get("_target_"))) and advice.startswith("Choose")
        if key in section or unread_file:
            return f"Did you mean {name}.{key}?"
    return advice
