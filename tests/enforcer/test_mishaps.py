"""Servers, users and hosts that slip."""

import asyncio
import os
import shlex
import signal
import socket
import subprocess

from pinfold_runtime.gate import backend
from pinfold_runtime.gate.catalog import Scope
from pinfold_runtime.gate.enforcer import Enforcer
from pinfold_runtime.gate.session import Session
from pinfold_runtime.gate.tenant import Tenant
from pinfold_runtime.host.home import Host
from pinfold_runtime.upstream.stdio import _PacedReader
from pinfold_runtime.wire.messages import Message
from pinfold_runtime.wire.pipes import read_from, run_loop
from tests.enforcer.test_calls import refusal
from tests.support.cli import PINFOLD
from tests.support.client import PATIENCE, eventually
from tests.support.deployment import deploy


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.02)


def test_a_secret_that_is_replaced_during_a_call_stays_masked_for_it(pinfold, fake, run):
    pinfold("secret", "set", "token", input="first-value")
    server = fake()
    deploy(pinfold, {"s": {**server.entry, "env": {"TOKEN": "${secret:token}"}}})
    client = run()
    slow = client.start_call("act", sleep=1, fail="TOKEN")
    eventually(server.received)
    old = server.pids()[-1]
    os.kill(old, signal.SIGSTOP)
    pinfold("secret", "set", "token", input="second-value")
    assert client.call("act", fail="TOKEN")["error"]["message"] == "[secret]"
    os.kill(old, signal.SIGCONT)
    assert client.response(slow)["error"]["message"] == "[secret]"
    client.close()
    assert "first-value" not in pinfold("journal", "list", "--json").stdout


def test_a_server_that_hangs_on_a_call_is_restarted_once_that_is_given_up(
    pinfold, fake, monkeypatch
):
    server = fake()
    deploy(pinfold, {"s": {**server.entry, "recheck": "0s"}})

    async def scene():
        enforcer = Enforcer(Host(pinfold.state))
        session = Session(Tenant(enforcer, "team"), Scope("s"), lambda _: None)

        def call(**arguments):
            params = {"name": "act", "arguments": arguments}
            return session.receive(Message("2.0", 1, "tools/call", params), lambda _: None)[0]

        try:
            hanging = call(sleep=100)
            await until(server.received)
            hung = server.pids()[-1]
            os.kill(hung, signal.SIGSTOP)
            monkeypatch.setattr(backend, "START_SECONDS", 1)
            call()
            await asyncio.sleep(2)
            assert server.pids()[-1] == hung
            hanging.cancel()
            await until(lambda: server.pids()[-1] != hung)
        finally:
            await enforcer.close()

    run_loop(scene())


def test_a_flood_of_lines_is_read_with_pauses():
    async def scene():
        lines = []

        def slowly(line):
            lines.append(sum(range(5000)))

        with subprocess.Popen(["yes", "x" * 100], stdout=subprocess.PIPE) as flood:
            pipe = await read_from(flood.stdout, _PacedReader(1000, slowly, print, lambda: None))
            await until(lambda: lines and not pipe.is_reading())
            seen = len(lines)
            await until(lambda: len(lines) > seen)
            flood.kill()
            pipe.close()

    asyncio.run(scene())


def test_a_log_line_in_json_is_no_answer_and_an_unreadable_answer_is_one(pinfold, fake, run):
    deploy(pinfold, {"s": fake().entry})
    client = run()
    logged = '{"level":30,"id":ID}\n{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}'
    assert client.call("act", raw=logged)["result"] == {"content": []}
    eventually(lambda: '{"level":30' in client.stderr)
    unreadable = '{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":{"method":"a","b":NaN}}}'
    assert "cannot be read" in refusal(client.call("act", raw=unreadable))


def test_a_deleted_working_folder_is_named(pinfold):
    script = f'rmdir "$PWD"; {shlex.quote(PINFOLD)} run --as team'
    options = {"cwd": pinfold.cwd, "env": pinfold.env, "capture_output": True, "text": True}
    assert subprocess.run(script, shell=True, **options).stderr.startswith("error: the current")


def test_ctrl_c_while_run_fetches_its_bundle(pinfold):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        command = [PINFOLD, "run", "--as", "team", "--bundle", address]
        silent.settimeout(PATIENCE)
        process = subprocess.Popen(command, env=pinfold.env, stderr=subprocess.PIPE)
        with silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == (b"", 130)


def test_an_output_that_is_no_plain_file_is_left_alone(pinfold, fake):
    deploy(pinfold, {"s": fake().entry})
    os.mkfifo(pinfold.cwd / "pipe")
    assert "not a plain file" in pinfold("build", "-o", "pipe", exits=1).stderr
    assert (pinfold.cwd / "pipe").is_fifo()


def test_output_to_a_full_disk_is_an_error_without_a_traceback(pinfold):
    with open("/dev/full", "w") as full:
        options = {"env": pinfold.env, "stdout": full, "stderr": subprocess.PIPE, "text": True}
        said = subprocess.run([PINFOLD, "status"], **options).stderr
    assert said.startswith("error: [Errno 28] No space left")
    assert "Traceback" not in said
