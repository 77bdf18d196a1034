"""Sizes beyond memory are refused before anything of that size is made."""

import subprocess
import sys

import pytest
from conftest import ROOT

from sane_jax.engine.backends import devices


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ("algo.population_size=1e7 goal=robust starts=1e5", "Lower algo.population_size"),
        ("algo=grow algo.hidden_units=256 algo.population_size=1e6", "Lower algo.population_size"),
        ("algo=ccga algo.population_size=1e7 algo.hidden_units=64", "Lower algo.population_size"),
        ("runs=1e6", "Lower runs"),
    ],
)
def test_a_refusal_comes_under_a_memory_cap(tmp_path, settings, advice):
    capped = ["sh", "-c", 'ulimit -v 8000000 && exec "$@"', "sh"]
    command = [*capped, sys.executable, ROOT / "scripts/train.py", "device=cpu", *settings.split()]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 1 and advice in process.stderr, process.stderr
    assert "Traceback" not in process.stderr


def test_the_caps_of_containers_and_cluster_jobs_are_found(tmp_path):
    for name, text in {
        "proc/self/cgroup": "3:cpu:/other\n4:memory:/old\n0::/slurm/job/step\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "111\n",
        "sys/fs/cgroup/slurm/job/step/memory.max": "max\n",
        "sys/fs/cgroup/slurm/job/memory.max": "222\n",
        "sys/fs/cgroup/other/memory.max": "333\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert devices._group_caps(tmp_path) == [111, 222]
    assert devices._group_caps(tmp_path / "absent") == []
