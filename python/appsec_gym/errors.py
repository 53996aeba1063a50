"""The package's exceptions. An agent's invalid action raises none: it produces an observation."""

from typing import Any


class AppsecGymError(Exception):
    """The base class of the package's exceptions."""


class InvalidRequestError(AppsecGymError, ValueError):
    """An option, setting or input file is unknown, missing or invalid."""


class ResetNeededError(AppsecGymError, RuntimeError):
    """A method that requires an episode was called before `reset` or after `close`."""


class EnvironmentFaultError(AppsecGymError, RuntimeError):
    """The environment failed on every attempt. The call was not counted, and must not be scored."""


class ConnectionFailedError(AppsecGymError, ConnectionError):
    """The server is unreachable, or its response timed out."""


class CapacityError(ConnectionFailedError):
    """The server has no free session, or its queue is full."""


class BatchError(AppsecGymError):
    """Part of a batch failed. `results` has each environment's step, its exception, or None if skipped."""

    def __init__(self, results: list[Any]) -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        errors = [
            (index, result) for index, result in enumerate(self.results) if isinstance(result, BaseException)
        ]
        index, first_error = errors[0]
        return f"{len(errors)} of {len(self.results)} environments failed; index {index}: {first_error}"
