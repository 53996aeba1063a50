"""Trains a model on one of the environments: demonstrations, SFT, GRPO, and evaluation of each model."""

import os

# The libraries read these variables at import. They disable telemetry and TRL's experimental warning.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
