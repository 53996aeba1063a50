# Checks the page's types, its generated types and its committed bundle, then tests it in headless Chromium.
(cd web && npm ci --silent --no-audit --no-fund && npm run --silent check)
"$APPSEC_GYM_BIN" setup
venv web
"$VENVS/web/bin/pytest" --quiet tests/web
