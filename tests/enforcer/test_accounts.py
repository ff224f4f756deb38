"""`run_as`, and the capabilities that it needs. A user namespace stands in for root."""

import asyncio
import os
import subprocess
import sys

import pytest

from pinfold_runtime.core.policy import Launch
from pinfold_runtime.upstream.process import ServerProcess
from pinfold_runtime.upstream.transport import UpstreamError

CHILD_STATUS = """
from pinfold_runtime.core.policy import Launch
from pinfold_runtime.upstream.process import ServerProcess
child = ServerProcess(Launch(command="grep", args=("CapAmb", "/proc/self/status")), None)
print(child.popen.stdout.read().decode(), *[l for l in open("/proc/self/status") if "CapAmb" in l])
"""


def test_a_server_inherits_no_ambient_capability():
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    with_capability = [*as_root, "setpriv", "--inh-caps=+setuid", "--ambient-caps=+setuid"]
    plain = subprocess.check_output([*with_capability, "grep", "CapAmb", "/proc/self/status"])
    assert int(plain.split()[1], 16)
    guarded = subprocess.check_output([*with_capability, sys.executable, "-c", CHILD_STATUS])
    assert int(guarded.split()[1], 16) == 0


def test_a_server_runs_under_its_account_or_not_at_all():
    launch = Launch(command="/bin/sh", args=("-c", "id -un"), cwd="/")
    with pytest.raises(UpstreamError, match="no account"):
        ServerProcess(launch, "no-such-account")
    try:
        process = ServerProcess(launch, "nobody")
    except UpstreamError as refused:
        assert os.geteuid() != 0, refused.message
        return
    assert process.popen.communicate()[0] == b"nobody\n"
    asyncio.run(process.stop())
