"""Exceptions for errors that the user can fix. Both commands print them without a traceback."""


class Failure(Exception):
    """The base class of the expected errors of `harvest` and `curate`.

    Attributes:
        message: The error and its location.
        hint: The remedy, or an empty string.
        exit_code: The exit status of a command that ends with this error.
    """

    exit_code = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".strip()


class InputError(Failure):
    """A file, recipe or option is invalid."""


class CheckFailed(Failure):
    """The input is valid, but a run-time check failed: denied access, an outage or a leak, for example."""

    exit_code = 1


class ServiceUnavailableError(CheckFailed):
    """A service is failing or denies access, so no further requests should be sent to it."""


class OutageError(ServiceUnavailableError):
    """A service is failing or unreachable. The default hint explains how to resume."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(
            message,
            hint
            or "Check your connection and proxy settings, or wait for the service to recover. "
            "Fetched documents remain stored. Run the same command again to resume.",
        )
