"""One environment, in this process or on a server."""

import functools
from collections.abc import Callable
from typing import Any

from appsec_gym._native import Session, Step
from appsec_gym.errors import InvalidRequestError
from appsec_gym.registry import RESET_OPTIONS, SETTINGS, JsonObject, load_gym, split_keywords


class Env:
    """Runs one episode at a time. Create one with `make` or `connect`.

    Pickling, copying or forking it gives an independent copy of the open episode.
    """

    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open_session = open_session
        self._session = open_session()

    def reset(self, **options: Any) -> Step:
        """Starts an episode. Omitted options default to those passed to `make` or `connect`."""
        return self._session.reset(options)

    def step(self, action: object) -> Step:
        """Executes `{"tool_name": ..., "arguments": {...}}`. An invalid action is a step with an error."""
        return self._session.step(action)

    def step_ungraded(self, action: object) -> Step:
        """Like `step`, but an action that ends the episode has no reward yet: `finish` grades it."""
        return self._session.step_ungraded(action)

    def finish(self) -> Step:
        """Ends and scores the episode in its current state. The result always has `observation["score"]`."""
        return self._session.finish()

    def state(self) -> JsonObject:
        """Returns the episode's state, which contains neither the answer nor the seed."""
        return self._session.get_state()

    def tools(self) -> list[JsonObject]:
        """Returns the `name`, `description` and `input_schema` of each tool of the open episode."""
        return self._session.list_tools()

    def trajectory(self, agent: str = "python") -> JsonObject:
        """Returns the ended episode's `header`, `entries` and `outcome`. Requires `record=True`."""
        return self._session.build_trajectory(agent)

    def close(self) -> None:
        """Discards the episode and closes the connection. `reset` can be called again afterwards."""
        self._session.close()

    def __enter__(self) -> "Env":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._open_session,), self._session.serialize_history()

    def __setstate__(self, history: str) -> None:
        self._session.restore_history(history)


def make(task: str | None = None, *, record: bool = False, **keywords: Any) -> Env:
    """Creates an environment in this process.

    Args:
        task: `triage`, `audit`, `repair` or a classic task's id.
        record: Keep each episode's steps for `Env.trajectory`.
        **keywords: Defaults for `reset`, and settings, which are named as the command line's flags.
    """
    options, settings = split_keywords(keywords)
    if unknown_names := [name for name in settings if name not in SETTINGS]:
        raise InvalidRequestError(
            f"unknown setting `{unknown_names[0]}`; valid: {', '.join(SETTINGS)}; "
            f"reset options: {', '.join(sorted(RESET_OPTIONS))}"
        )
    return Env(functools.partial(_open_local_session, {**options, "task": task}, settings, record))


def connect(
    url: str, task: str | None = None, *, token: str | None = None, timeout: float = 300, **options: Any
) -> Env:
    """Creates an environment on a server. The connection opens at the first `reset`.

    Args:
        url: The server's root, or an environment's prefix such as `http://127.0.0.1:8000/audit`.
        task: A task other than the URL's own.
        token: The operator's token, for choosing seeds of a private `test` split.
        timeout: Seconds to wait for each response.
        **options: Defaults for `reset`.
    """
    return Env(functools.partial(_open_remote_session, url, {**options, "task": task}, token, timeout))


def make_or_connect(task: str | None = None, *, url: str | None = None, **keywords: Any) -> Env:
    """Calls `connect` if `url` is set, and `make` otherwise. Every adapter uses it."""
    return make(task, **keywords) if url is None else connect(url, task, **keywords)


def _open_local_session(default_options: JsonObject, settings: JsonObject, is_recording: bool) -> Session:
    return Session.open_local(load_gym(settings), default_options, is_recording)


def _open_remote_session(url: str, default_options: JsonObject, token: str | None, timeout: float) -> Session:
    return Session.open_remote(url, default_options, token, timeout)
