# Tests the server with real clients. Their dependencies conflict, so each has its own virtual environment.
# The clients are started many times, so their bytecode is cached.
unset PYTHONDONTWRITEBYTECODE
"$APPSEC_GYM_BIN" setup
for client in openenv-0.10 openenv-core-0.3 openenv-core-0.2; do
  venv "$client" --no-deps
  "$VENVS/$client/bin/pytest" --quiet tests/clients/test_openenv.py
done
venv mcp --no-deps
"$VENVS/mcp/bin/pytest" --quiet tests/clients --ignore tests/clients/test_openenv.py
