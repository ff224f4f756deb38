from tests.enforcer.conftest import fake, run
from tests.remote.conftest import _no_proxy_of_this_machine, scripted, stack

__all__ = ["_no_proxy_of_this_machine", "fake", "run", "scripted", "stack"]
