"""docs/architecture.md must name the real files, every hook, and the layers that are enforced."""

import inspect
import re
import tomllib

import pytest
from conftest import ROOT

import sane_jax
from sane_jax.engine.compiler.steppers import Stepper
from sane_jax.engine.jobs import Job
from sane_jax.engine.schedule import Backend
from sane_jax.training.goals import Goal

PAGE = (ROOT / "docs/architecture.md").read_text()
PARTS = sane_jax.Task, sane_jax.Policy, sane_jax.Encoding, sane_jax.Algorithm
NEVER_OVERRIDDEN = {"limited_to", "with_normalizer"}


def section(title):
    return re.search(rf"(?s)\n#+ {title}\n(.*?)\n#", PAGE)[1]


def test_each_file_that_is_named_exists():
    files = [path.as_posix() for top in ("sane_jax", "tests") for path in ROOT.glob(f"{top}/**/*")]
    named = re.findall(r"`([\w/]+\.pyi?)`", PAGE)

    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in files)] == []


@pytest.mark.parametrize("protocol", [*PARTS, Goal, Job, Backend, Stepper])
def test_the_hooks_are_those_of_the_class(protocol):
    members = {*vars(protocol), *inspect.get_annotations(protocol)} - NEVER_OVERRIDDEN
    declared = {name for name in members if not name.startswith("_")}
    text = section(protocol.__name__)
    first_column = " ".join(re.findall(r"(?m)^\|(.*?)\|", text))

    assert declared <= set(re.findall(r"`(\w+)`", text))
    assert set(re.findall(r"`(\w+)`", first_column)) <= declared


def test_the_layers_are_those_that_the_linter_enforces():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    [layers] = [each["layers"] for each in contracts["contracts"] if each["type"] == "layers"]
    rows = re.findall(r"(?m)^\| (`.*?) \|", section("Layers"))

    assert [row.replace("`", "").split(", ") for row in rows] == [x.split(" | ") for x in layers]
