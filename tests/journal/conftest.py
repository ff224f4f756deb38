from tests.support.stores import postgres, shared_store, store  # noqa: F401
