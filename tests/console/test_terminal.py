import asyncio
import os
import pty
import subprocess
import termios
import threading
from contextlib import suppress

import pytest

from pinfold.terminal.app import ConsoleApp
from pinfold.terminal.dialog import Dialog
from pinfold_runtime.console.client import RemoteSeat
from pinfold_runtime.console.desk import Desk
from pinfold_runtime.console.seat import LocalSeat
from pinfold_runtime.host.approvals.actors import admin_with, host_account, key_digest
from tests.console.scene import admins, key_of
from tests.support.cli import PINFOLD
from tests.support.client import PATIENCE, eventually, text_of
from tests.support.deployment import grant
from tests.support.fake_server import tool


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("where", ["local", "remote"])
def test_every_action_works_here_and_against_another_host(scene, web, where):
    scene.server.set(tools=[tool("act"), tool("slow")])
    grants = {"ask": grant("s", "approve", tools="act"), "free": grant("s", tools="slow")}
    scene.deploy(grants=grants, admins=admins(boss="owner"))
    client, key = scene.run(), key_of("boss")
    if where == "remote":
        app = ConsoleApp(RemoteSeat(web().url, key))
    else:
        app = ConsoleApp(LocalSeat(Desk(scene.host), admin_with(scene.policy, key_digest(key))))

    async def use(pilot):
        async def act(key, when_shown, *typed):
            pane = app.query_one("TabbedContent").active_pane
            await until(lambda: when_shown in str(pane.details.content))
            await pilot.press(key)
            await until(lambda: isinstance(app.screen, Dialog) and app.focused)
            await pilot.press(*typed, "enter")

        denied = client.start_call("act", text="[bold]\x1b[2J")
        await act("d", '"[bold]\\u001b[2J"', "n", "o")
        assert '"ask"): no.' in text_of(await asyncio.to_thread(client.response, denied))
        client.start_call("act", n=2)
        await act("a", "n: 2")
        await until(lambda: scene.sent() == [{"n": 2}])
        slow = client.start_call("slow", sleep=120)
        await act("c", "running since")
        assert "boss cancelled" in text_of(await asyncio.to_thread(client.response, slow))

        await pilot.press("2")
        await act("h", "connected")
        await act("r", "held by boss")
        await until(lambda: scene.records(kind="quarantine", decision="released"))
        await pilot.press("3", "slash", *"kind=quarantine", "enter")
        await until(lambda: app.query_one("#journal").table.row_count == 2)

    async def run():
        async with app.run_test(size=(100, 30)) as pilot:
            await use(pilot)

    asyncio.run(run())


def test_the_command_approves_in_a_real_terminal(scene, pinfold):
    scene.deploy()
    assert "needs a terminal" in pinfold("console", exits=2).stderr
    client = scene.run()
    call = client.start_call("act", text="from-the-agent")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (30, 100))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    env, screen = {**pinfold.env, "TERM": "xterm-256color"}, bytearray()
    process = subprocess.Popen([PINFOLD, "console"], env=env, **streams)
    os.close(theirs)

    def read():
        with suppress(OSError):
            while data := os.read(ours, 65536):
                screen.extend(data)

    threading.Thread(target=read, daemon=True).start()
    try:
        for shown, key in [(b"from-the-agent", b"a"), (b"Approve?", b"\r"), (b"Approved", b"q")]:
            eventually(lambda shown=shown: shown in screen)
            os.write(ours, key)
        assert process.wait(PATIENCE) == 0
    finally:
        process.kill()
        os.close(ours)
    assert "from-the-agent" in text_of(client.response(call))


def test_a_call_too_large_for_the_screen_is_neither_shown_nor_approved(scene):
    scene.deploy()
    scene.run().start_call("act", text="a line\n" * 200_000)
    scene.waiting()
    app = ConsoleApp(LocalSeat(Desk(scene.host), host_account()))

    async def use():
        async with app.run_test() as pilot:
            pane = app.query_one("TabbedContent").active_pane
            await until(lambda: "too large" in str(pane.details.content))
            await pilot.press("a")
            await until(lambda: isinstance(app.screen, Dialog))
            await pilot.press("enter")
            await until(lambda: any("too large" in each.message for each in app._notifications))

    asyncio.run(use())
    assert scene.queue.waiting()[0].votes == ()
