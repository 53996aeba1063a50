# Runs OpenEnv's validator on the staged directory, and the Dockerfile's steps outside a container.
venv openenv-0.10 --no-deps
"$VENVS/openenv-0.10/bin/pytest" --quiet tests/deploy
