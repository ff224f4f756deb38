from tests.enforcer.conftest import fake, run

__all__ = ["fake", "run"]
