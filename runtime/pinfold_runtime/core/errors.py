"""The error that every part raises for a fault that a person can mend."""


class PinfoldError(Exception):
    """A finding or refusal: its cause, and in `help` the next step. Exit code 1."""

    exit_code = 1

    def __init__(self, message: str, help: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.help = help


class UsageError(PinfoldError):
    """The command was called wrongly. Exit code 2."""

    exit_code = 2
