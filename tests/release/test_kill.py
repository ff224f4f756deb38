"""A deploy is killed before each statement that it sends to a store, and after its last."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.host.activation import load_active
from pinfold_runtime.host.deploying import deploy
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from tests.release.bundles import journalled, signed

# For each line "STEP FILE" it forks a deploy that dies at that step, and prints how it ended.
KILLER = """
import itertools, os, signal, sys
from pinfold_runtime.host import database, postgres, secrets, sync
from pinfold_runtime.host.home import Host

def deploy_until(last, file):
    steps = itertools.count()

    def step():
        if next(steps) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    for store in (database.Sqlite, postgres.Postgres):
        def execute(*args, run=store.execute):
            step()
            return run(*args)
        store.execute = execute
    sync.deploy_from(Host(), file)
    step()

for line in sys.stdin:
    last, file = line.rstrip("\\n").split(" ", 1)
    if not (child := os.fork()):
        deploy_until(int(last), file)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_a_deploy_killed_at_any_step_leaves_the_old_bundle_or_the_new(store, host, pinfold):
    deploy(host, signed(1), "test")
    file, serial, outcomes = pinfold.cwd / "next.pinfold", 1, []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLER], env=pinfold.env, **pipes) as killer:
        for step in itertools.count():
            file.write_bytes(signed(serial + 1))
            print(step, file, file=killer.stdin, flush=True)
            if (ending := int(killer.stdout.readline())) == 0:
                break
            assert ending == -9
            survivor = Host(pinfold.state)
            with closing(survivor.state):
                active = load_active(survivor)
                assert Deployment(survivor).floors()["acme"].serial == active.serial
            assert active.policy.audiences["team"].description == f"release {active.serial}"
            outcomes.append(active.serial - serial)
            serial = active.serial
    assert set(outcomes) == {0, 1} and len(outcomes) > 15
    recorded = {record.detail["serial"] for record in journalled(host, "activation")}
    assert recorded == set(range(1, serial + 2))
    with pytest.raises(BundleRefused, match="older"):
        deploy(host, signed(serial), "test")


def test_deploys_that_race_end_on_the_newest(store, host, pinfold):
    serials = [3, 4, 1, 2]
    for serial in serials:
        (pinfold.cwd / f"{serial}.pinfold").write_bytes(signed(serial))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: pinfold("deploy", f"{n}.pinfold", exits=None), serials))
    activated = [r.detail["serial"] for r in journalled(host, "activation") if r.bundle]
    assert activated == sorted(activated)
    assert load_active(host).serial == 4
