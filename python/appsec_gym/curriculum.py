"""Increases the difficulty based on the success rate."""

import copy
from collections.abc import Mapping
from typing import Any

from appsec_gym.errors import InvalidRequestError
from appsec_gym.registry import DIFFICULTIES, JsonObject


class Curriculum:
    """Increments a task's difficulty when its success rate over `window` episodes reaches `threshold`."""

    def __init__(
        self, start: int = 0, stop: int = DIFFICULTIES[-1], *, threshold: float = 0.7, window: int = 64
    ) -> None:
        if start not in DIFFICULTIES or stop not in DIFFICULTIES or start > stop:
            raise InvalidRequestError(
                f"`start` ({start}) and `stop` ({stop}) must satisfy 0 <= start <= stop <= {DIFFICULTIES[-1]}"
            )
        if not 0 < threshold <= 1 or window < 1:
            raise InvalidRequestError(
                f"`threshold` ({threshold}) must be in (0, 1], and `window` ({window}) at least 1"
            )
        self.start, self.stop, self.threshold, self.window = start, stop, threshold, window
        self._progress_by_task: dict[str, JsonObject] = {}

    def difficulty(self, task: str) -> int:
        return int(self._get_progress(task)["difficulty"])

    def apply(self, row: Mapping[str, Any]) -> JsonObject:
        """Returns a copy of `row` with the current difficulty of its task."""
        return {**row, "difficulty": self.difficulty(row["task"])}

    def record(self, task: str, difficulty: int, success: bool) -> None:
        """Records an episode's result, unless `difficulty` differs from the current difficulty of `task`."""
        progress = self._get_progress(task)
        if difficulty != progress["difficulty"] or difficulty >= self.stop:
            return
        recent = progress["recent"] = [*progress["recent"], bool(success)][-self.window :]
        if len(recent) == self.window and sum(recent) / self.window >= self.threshold:
            progress.update(difficulty=difficulty + 1, recent=[])

    def state_dict(self) -> JsonObject:
        """Returns the progress of each task as JSON-serializable values."""
        return copy.deepcopy(self._progress_by_task)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._progress_by_task = copy.deepcopy(dict(state))

    def _get_progress(self, task: str) -> JsonObject:
        return self._progress_by_task.setdefault(task, {"difficulty": self.start, "recent": []})
