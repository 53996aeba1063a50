# The repository's own checks: the import cycle detector and the guard against unexpected skips.
venv lint
"$VENVS/lint/bin/pytest" --quiet tests/tooling
