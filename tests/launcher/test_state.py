import json
import socket
import subprocess

import psutil
import pytest

from terret.foundation.errors import TerretError
from terret.foundation.private import private_home
from terret.foundation.settings import Settings
from terret.launcher import logs, processes, state
from terret.launcher.plan import Plan
from terret.launcher.ports import Ports

STATE = state.State("http://127.0.0.1:1", "http://127.0.0.1:1", "127.0.0.1:2", 1, [], [], "", "")
# With these, a plan needs no program.
SERVERS = {"postgres_url": "postgresql://db", "redis_url": "redis://db", "nats_url": "nats://db"}


def test_state_counts_only_while_its_writer_holds_the_lock():
    assert state.read_state() is None
    with state.take_lock():
        state.write_state(STATE)
        assert state.read_state() == STATE
        assert state.take_lock() is None
    assert state.read_state() is None
    with state.take_lock():
        assert state.read_state() is None


def test_each_home_keeps_one_private_token(home, monkeypatch):
    first = state.owner_token()
    assert state.owner_token() == first
    assert (home / "token").stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("TERRET_HOME", f"{home}2")
    assert state.owner_token() != first


def test_a_shared_folder_is_not_taken_for_a_home(home):
    home.mkdir()
    home.chmod(0o1777)
    with pytest.raises(TerretError, match="TERRET_HOME"):
        private_home()
    assert home.stat().st_mode & 0o7777 == 0o1777


def test_leftovers_are_killed_but_a_reused_pid_is_not():
    private_home()
    with subprocess.Popen(["sleep", "60"]) as leftover, subprocess.Popen(["sleep", "60"]) as stranger:
        processes.record([leftover.pid])
        record = state.run_path("processes.json")
        earlier = [stranger.pid, psutil.Process(stranger.pid).create_time() - 1]
        record.write_text(json.dumps([*json.loads(record.read_text()), earlier]))
        processes.kill_recorded()
        survivors = [process for process in (leftover, stranger) if process.poll() is None]
        for process in survivors:
            process.kill()
    assert survivors == [stranger]


def test_a_log_is_bounded_and_keeps_its_latest_lines(home, monkeypatch):
    private_home()
    monkeypatch.setattr(logs, "MAX_FILE_BYTES", 1000)
    for number in range(2000):
        logs.append("router", f"line {number}\n".encode())
    assert sum(file.stat().st_size for file in (home / "logs").iterdir()) < 2100
    assert logs.read_lines("router")[-100:] == [f"line {number}" for number in range(1900, 2000)]


def test_a_taken_port_is_an_error_only_if_the_user_chose_it():
    with socket.create_server(("127.0.0.1", 0)) as other, Ports() as ports:
        taken = other.getsockname()[1]
        chosen = Settings.model_validate({"servers": SERVERS, "gateway": {"port": taken}})
        with pytest.raises(TerretError, match=f"gateway.port: port {taken} .* in use"):
            Plan(chosen, ports, [])
        chosen.gateway.model_fields_set.clear()
        assert not Plan(chosen, ports, []).url.endswith(f":{taken}")


def test_two_starting_stacks_cannot_reserve_one_port():
    with Ports() as scout:
        port = scout.reserve()
    with Ports() as first, Ports() as second:
        assert first.reserve(port) == port
        with pytest.raises(TerretError, match="another Terret"):
            second.reserve(port)
