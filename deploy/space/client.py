"""OpenEnv looks for an environment's client here. `pip install ".[openenv]"` provides it."""

from appsec_gym.openenv import AppsecGymEnv, TextObservation, ToolAction

__all__ = ["AppsecGymEnv", "TextObservation", "ToolAction"]
