"""Several devices, several hosts, and the platforms that are not here."""

import os
import re
import socket
import subprocess
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from helpers import assert_trees_close, build, command, flags, one_device, run_python, tiny

import iape
from iape.hardware import cores as hardware_cores
from iape.hardware import machine
from iape.storage import checkpoints, logs


def on_cpus(count):
    return {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}


@pytest.fixture(scope="module")
def on_one(tmp_path_factory):
    path = tmp_path_factory.mktemp("one")
    iape.train(tiny(), path, platform="cpu")
    return path


def assert_same_weights(one, other):
    found, expected = (checkpoints.newest(path).variables() for path in (one, other))
    assert "batch_stats" in expected
    assert_trees_close(found, expected, 1e-4)
    losses = [np.array([row["loss"] for row in logs.read_rows(path)]) for path in (one, other)]
    assert_trees_close(*losses, 1e-4)


@pytest.mark.full
def test_four_devices_make_the_same_update_and_their_checkpoint_resumes_on_one(on_one, tmp_path):
    printed = run_python(*command("train", *flags(steps=512, out=tmp_path))[1:], **on_cpus(4))
    assert printed.splitlines()[0] == "Devices: 4 x cpu (cpu)"
    iape.train(tiny(), tmp_path, platform="cpu")
    assert_same_weights(tmp_path, on_one)


@pytest.mark.full
@pytest.mark.parametrize("encoder", ["impala", "pooled"])
def test_four_devices_share_the_convolutions_and_get_the_same_gradient(encoder):
    script = f"""
import jax, numpy as np, iape
from iape.networks.encoders import ENCODERS
from iape.hardware.sharding import Layout
encoder = ENCODERS["{encoder}"](iape.envs.ObservationSpec((8, 8, 3), "uint8", (8, 8, 3)), 4)
frames = np.random.default_rng(0).normal(size=(64, 8, 8, 3)).astype("f")
variables = jax.jit(encoder.init)(jax.random.PRNGKey(0), frames)
def total(variables, frames):
    result, statistics = encoder.apply(variables, frames, True, mutable=["batch_stats"])
    return (result**2).mean(), statistics
found = []
for devices in (jax.devices()[:1], jax.devices()):
    given = variables, jax.device_put(frames, Layout(devices).sharded)
    program = jax.jit(jax.grad(total, has_aux=True)).lower(*given).compile()
    found.append(jax.tree.leaves(jax.device_get(program(*given))))
print(max(np.abs(a - b).max() / (1 + np.abs(a).max()) for a, b in zip(*found)))
print("all-gather" in program.as_text())
"""
    error, gathers = run_python("-c", script, **on_cpus(4)).split()
    assert float(error) < 1e-4
    assert gathers == "False"


@pytest.mark.parametrize(
    ("given", "cores", "variables", "devices"),
    [
        ({"observation": "pixels"}, 6, {}, 4),
        ({"observation": "pixels"}, 64, {}, 8),
        ({"preset": "procgen"}, 2, {}, 2),
        ({"preset": "procgen"}, 2, {"XLA_FLAGS": "--xla_force_host_platform_device_count=1"}, None),
        ({}, 8, {}, None),
        ({"env": "procgen:coinrun"}, 8, {}, None),
    ],
)
def test_only_our_games_pixels_are_split_over_cores(given, cores, variables, devices, monkeypatch):
    told = {}
    config = SimpleNamespace(values={"jax_num_cpu_devices": -1}, update=told.__setitem__)
    monkeypatch.setattr(hardware_cores, "jax", SimpleNamespace(config=config))
    monkeypatch.setattr(hardware_cores, "jax_has_started", lambda: False)
    monkeypatch.setattr(hardware_cores, "usable_cores", lambda: cores)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    hardware_cores.split_pixels_over_cores(iape.make_settings(**given))
    assert told.get("jax_num_cpu_devices") == devices


@pytest.mark.full
@pytest.mark.skipif(hardware_cores.usable_cores() < 2, reason="it needs two cores")
def test_the_command_learns_from_pixels_on_two_cores_as_on_one(tmp_path):
    given = {"env": "bigfish", "observation": "pixels", "steps": 128, "minibatch": 2}
    given |= {"max_episode_steps": 20, "adam_epsilon": 1e-3, "platform": "cpu"}
    for count, variables in ((2, {}), (1, on_cpus(1))):
        arguments = command("train", *flags(**given, out=tmp_path / str(count)))[1:]
        assert run_python(*arguments, **variables).startswith(f"Devices: {count} x cpu")
    assert_same_weights(tmp_path / "1", tmp_path / "2")


def on_two_hosts(arguments, outs, statuses=(0, 0)):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [
        subprocess.Popen(
            [
                *arguments,
                f"--out={out}",
                f"--coordinator={address}",
                "--num-processes=2",
                f"--process-id={i}",
            ],
            env={**os.environ, **on_cpus(1)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for i, out in enumerate(outs)
    ]
    try:
        printed = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert tuple(process.returncode for process in processes) == statuses, printed
    return printed


@pytest.mark.full
def test_two_hosts_resume_from_whichever_has_the_folder_and_share_the_evaluation(on_one, tmp_path):
    outs = tmp_path / "leader", tmp_path / "other"
    iape.train(tiny(steps=256), outs[0], platform="cpu")
    printed = on_two_hosts(command("train", *flags()), outs[::-1])
    assert "on 2 hosts" in printed[0]
    assert not outs[1].exists()
    assert_same_weights(outs[0], on_one)
    assert (outs[0] / "episodes.csv").read_text() == (on_one / "episodes.csv").read_text()


@pytest.mark.full
def test_an_error_in_one_hosts_game_reaches_the_other(tmp_path):
    script = """
import sys
from iape.config import cli
from iape.envs.host.gym import PlayerBatch
from iape.experiments.train import main
if "--process-id=1" in sys.argv:
    PlayerBatch.step = lambda *_: open("no such map")
cli.run(lambda: main(sys.argv[1:]))
"""
    arguments = [command("train")[0], "-c", script, *flags(env="gym:CartPole-v1")]
    first, second = on_two_hosts(arguments, [tmp_path] * 2, statuses=(1, 1))
    assert "error: process 1 stopped: [Errno 2]" in first
    assert "FileNotFoundError" in second


def test_the_bound_address_and_each_processes_devices_can_be_set(monkeypatch):
    calls = []
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda *given, **named: calls.append((given[3], named))
    )
    machine.join_hosts("127.0.0.1:1", 2, 0)
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.1:2")
    machine.join_hosts("127.0.0.1:1", 2, 0)
    machine.join_hosts("127.0.0.1:1", 2, 0, "127.0.0.1:3", [1])
    found = [(devices, named["coordinator_bind_address"][-1]) for devices, named in calls]
    assert found == [(None, "1"), (None, "2"), ([1], "3")]


def test_several_hosts_use_no_compile_cache_unasked(monkeypatch):
    updates = []
    config = SimpleNamespace(
        values={"jax_compilation_cache_dir": None}, update=lambda *a: updates.append(a)
    )
    for hosts in (2, 1):
        monkeypatch.setattr(
            machine, "jax", SimpleNamespace(config=config, process_count=lambda n=hosts: n)
        )
        machine.use_compile_cache()
        assert len(updates) == 2 - hosts


def test_a_plugin_that_did_not_start_is_warned_of(monkeypatch, capsys):
    config, cpus = SimpleNamespace(values={"jax_platforms": None}), jax.devices("cpu")
    monkeypatch.setattr(
        machine, "jax", SimpleNamespace(config=config, devices=lambda _: cpus, __version__="0")
    )
    monkeypatch.setattr(machine, "entry_points", lambda group: [SimpleNamespace(name="xla_cuda12")])
    machine.find_devices("cpu")
    assert not capsys.readouterr().err
    machine.find_devices("auto")
    assert "xla_cuda12" in capsys.readouterr().err


@pytest.mark.full
def test_two_hosts_step_their_own_games_on_their_own_levels(tmp_path):
    script = """
import sys
from iape.envs.host.gym import PlayerBatch
from iape.experiments.train import main
reset = PlayerBatch.reset
def spy(batch):
    observations, levels = reset(batch)
    print("levels", *levels)
    return observations, levels
PlayerBatch.reset = spy
main(sys.argv[1:])
"""
    arguments = [
        command("train")[0],
        "-c",
        script,
        *flags(env="gym:CartPole-v1", steps=128, train_levels=40),
    ]
    first, second = (
        re.search(r"levels ([\d ]+)", text)[1].split()
        for text in on_two_hosts(arguments, [tmp_path] * 2)
    )
    assert len(first) == len(second) == 4
    assert first != second
    assert [row["step"] for row in logs.read_rows(tmp_path)] == [128]


@pytest.mark.parametrize(("platform", "precision"), [("tpu", "bf16"), ("cuda", "f32")])
@pytest.mark.full
def test_the_whole_step_lowers_for_accelerators_with_no_host_callback(platform, precision):
    settings = iape.make_settings(preset="paper", unbounded=True, cutout=True, precision=precision)
    loop = build(settings).loop(platform)
    state, tables = jax.eval_shape(loop.init, jax.random.PRNGKey(0)), loop.batch.env.tables()
    step = jax.jit(lambda tables, state: loop.with_tables(tables).iterate(state))
    text = jax.export.export(step, platforms=[platform])(tables, state).mlir_module()
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(send|recv|infeed|outfeed)", text)
    # XLA's own gradient of the max-pool, so the CPU's way was not taken.
    assert "select_and_scatter" in text
    assert "optimization_barrier" not in text
    assert ("bf16" in text) == (precision == "bf16")
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert len(products) > 40
    assert all("HIGHEST" in product for product in products)


@pytest.mark.parametrize("env", ["maze", "heist", "miner"])
@pytest.mark.full
def test_each_game_trains_with_no_host_callback(env):
    loop = iape.make_loop(iape.make_settings(env=env, observation="pixels", method="l2-cutout"))
    state = jax.eval_shape(loop.init, jax.random.PRNGKey(0))
    assert "callback" not in str(jax.make_jaxpr(loop.iterate)(state))


def test_chunks_of_any_length_share_one_compilation_and_reuse_the_states_memory():
    driver = build(tiny()).driver(one_device())
    driver.load(driver.initial(0))
    before = driver._state
    assert [driver.advance(count)["episodes"] for count in (1, 10)] == [8, 80]
    assert driver._chunk._cache_size() == 1
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before.progress.learner))


@pytest.mark.full
def test_several_cpu_devices_each_draw_their_own_frames():
    program = """
import jax, numpy as np, iape
from iape.hardware.sharding import Layout
env, layout = iape.envs.make("bigfish", observation="pixels"), Layout(jax.devices())
states = jax.device_get(jax.jit(jax.vmap(env.reset))(np.arange(4)))
draw = jax.jit(lambda tables, states: jax.vmap(env.with_tables(tables).observe)(states))
split = layout.place(env.tables(), layout.replicated), layout.place(states, layout.sharded)
text = draw.lower(*split).compile().as_text()
assert len(layout.devices) == 2 and "all-gather" not in text and "all-reduce" not in text
assert np.array_equal(draw(*split), draw(env.tables(), states))
"""
    run_python("-c", program, **on_cpus(2))
