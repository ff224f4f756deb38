"""The enforcer and the host's state."""

__version__ = "0.1.0"
