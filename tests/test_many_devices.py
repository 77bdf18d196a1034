"""Sharded runs against one device's, in fresh processes with several CPU devices."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from commands import started, wait_until

JOB = ("runs=7", "algo.population_size=201", "device=cpu")


def outputs(folder):
    runs = json.loads((folder / "results.json").read_text())["runs"]
    return runs, (folder / "history.csv").read_text()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def on_one_device(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one_device")
    cli("train", *JOB, "hydra.run.dir=out", cwd=folder)
    return outputs(folder / "out")


@pytest.mark.parametrize("shard", ["runs", "population"])
def test_four_devices_give_the_results_of_one(cli, tmp_path, on_one_device, shard):
    arguments = (*JOB, f"shard={shard}", "hydra.run.dir=out")
    cli("train", *arguments, cwd=tmp_path, env={"JAX_NUM_CPU_DEVICES": "4"})
    assert outputs(tmp_path / "out") == on_one_device


@pytest.mark.parametrize("shard", ["runs", pytest.param("population", marks=pytest.mark.showcase)])
def test_two_processes_give_the_results_of_one(cli, tmp_path, on_one_device, shard):
    port = free_port()

    def process(index):
        hosts = {"coordinator": f"127.0.0.1:{port}", "processes": 2, "process_id": index}
        arguments = [f"distributed.{key}={value}" for key, value in hosts.items()]
        return cli(
            "train", *JOB, f"shard={shard}", *arguments, f"hydra.run.dir={index}", cwd=tmp_path
        )

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(process, range(2))

    assert outputs(tmp_path / "0") == on_one_device
    assert "Solved" in first.stdout and "Solved" not in second.stdout
    assert not list(tmp_path.glob("1/*"))


def test_ctrl_c_ends_the_wait_for_a_peer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hosts = f"distributed={{coordinator:'127.0.0.1:{free_port()}',processes:2,process_id:0}}"
    with started("device=cpu", hosts) as first:
        connections = psutil.Process(first.pid).net_connections
        wait_until(lambda: any(each.status == psutil.CONN_LISTEN for each in connections()), first)
        first.send_signal(signal.SIGINT)
        output = first.communicate(timeout=60)[0]
    assert first.returncode == 128 + signal.SIGINT and "Interrupted." in output
