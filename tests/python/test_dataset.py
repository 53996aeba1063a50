import json
from collections import Counter

import pytest

import appsec_gym
from appsec_gym import Curriculum, build_dataset


def test_rows_follow_weights_and_have_consecutive_seeds():
    distributions = {
        "task": {"triage": 3, "repair": 1},
        "difficulty": [0, 2],
        "framework": {"django": 1, "express": 0},
    }
    rows = build_dataset(2000, **distributions, first_seed=10)
    assert rows == build_dataset(2000, **distributions, first_seed=10)
    assert [row["seed"] for row in rows] == [*range(10, 2010)]
    counts = Counter((row["task"], row["framework"]) for row in rows)
    assert counts.keys() == {("triage", None), ("repair", "django")} and 1400 < counts["triage", None] < 1600
    assert 900 < sum(row["difficulty"] == 2 for row in rows) < 1100


@pytest.mark.parametrize(
    ("distributions", "expected_message"),
    [
        ({"task": "tirage"}, "unknown task"),
        ({"task": "repair", "family": "none"}, "unknown family"),
        ({"framework": "django"}, "no `framework` option"),
        ({"task": {"triage": 1, "tirage": 1e-9}}, "unknown task"),
        ({"difficulty": 9}, "difficulty"),
        ({"task": {"triage": 0}}, "weights"),
        ({"task": {"triage": float("nan")}}, "weights"),
        ({"task": []}, "weights"),
    ],
)
def test_build_dataset_rejects_invalid_distribution(distributions, expected_message):
    with pytest.raises(appsec_gym.InvalidRequestError, match=expected_message):
        build_dataset(10, **distributions)


def test_curriculum_increments_difficulty_per_task_and_resumes():
    curriculum = Curriculum(0, 2, threshold=0.75, window=4)
    for success in [False, False, True, True]:
        curriculum.record("triage", 0, success)
    assert curriculum.difficulty("triage") == 0

    resumed = Curriculum(0, 2, threshold=0.75, window=4)
    resumed.load_state_dict(json.loads(json.dumps(curriculum.state_dict())))
    resumed.record("triage", 0, True)
    assert [resumed.apply({"task": task})["difficulty"] for task in ("triage", "audit")] == [1, 0]

    for episode_difficulty, expected in [(0, 1), (1, 2), (2, 2)]:
        for _ in range(4):
            resumed.record("triage", episode_difficulty, True)
        assert resumed.difficulty("triage") == expected


def test_rows_match_released_version():
    """Each environment-specific option consumes a random number, so adding one would change the rows."""
    rows = build_dataset(
        6, ["triage", "repair"], difficulty=[0, 1, 2], framework=["fastapi", "express"], first_seed=3
    )
    assert [*rows[0]] == ["seed", "split", "task", "difficulty", "family", "framework"]
    assert [(row["task"], row["difficulty"], row["framework"]) for row in rows] == [
        ("triage", 1, None),
        ("repair", 0, "express"),
        ("triage", 0, None),
        ("repair", 1, "fastapi"),
        ("repair", 2, "express"),
        ("repair", 0, "express"),
    ]
