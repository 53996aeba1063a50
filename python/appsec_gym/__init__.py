"""Reinforcement-learning environments for defensive application security."""

from appsec_gym._native import VERSION, Step
from appsec_gym.asynchronous import AsyncEnv
from appsec_gym.batch import Batch
from appsec_gym.curriculum import Curriculum
from appsec_gym.dataset import build_dataset
from appsec_gym.env import Env, connect, make
from appsec_gym.errors import (
    AppsecGymError,
    BatchError,
    CapacityError,
    ConnectionFailedError,
    EnvironmentFaultError,
    InvalidRequestError,
    ResetNeededError,
)
from appsec_gym.evaluation import collect, evaluate
from appsec_gym.registry import play, read_trajectories, tasks, tool_call, tools
from appsec_gym.runs import compare, report, save_run
from appsec_gym.sft import export_sft, to_chat

__version__ = VERSION

__all__ = [
    "AppsecGymError",
    "AsyncEnv",
    "Batch",
    "BatchError",
    "CapacityError",
    "ConnectionFailedError",
    "Curriculum",
    "Env",
    "EnvironmentFaultError",
    "InvalidRequestError",
    "ResetNeededError",
    "Step",
    "build_dataset",
    "collect",
    "compare",
    "connect",
    "evaluate",
    "export_sft",
    "make",
    "play",
    "read_trajectories",
    "report",
    "save_run",
    "tasks",
    "to_chat",
    "tool_call",
    "tools",
]
