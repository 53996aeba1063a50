# The wheel, installed beside each library that it has an adapter for.
wheels="$PWD/target/test-wheel"
rm -rf "$wheels"
venv maturin
"$VENVS/maturin/bin/maturin" build --quiet --locked --profile dev --auditwheel skip --compatibility linux \
  --compression-method stored --out "$wheels"

# run_pytest NAME ARGUMENT...: runs pytest with the wheel and tests/requirements/NAME.txt.
run_pytest() {
  venv "$1" --reinstall-package appsec-gym "$wheels"/*.whl
  "$VENVS/$1/bin/pytest" --quiet --timeout 300 "${@:2}"
}

# No test skips: one that cannot run in an environment is deselected here.
markers="not trl"
[ "$(uname)" = Linux ] || markers+=" and not linux"

tests=tests/python
run_pytest python $tests -m "$markers" --ignore $tests/test_trl.py --ignore $tests/test_verifiers.py
run_pytest trl $tests/test_trl.py $tests/test_docs.py -m trl
run_pytest trl tests/training
run_pytest verifiers $tests/test_verifiers.py
