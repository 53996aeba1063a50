# Every crate's tests. A test with a precondition is `#[ignore]`, in a module named for that precondition.
# It runs if the precondition holds. Every other ignored test is reported as skipped.

has_landlock() {
  # landlock_create_ruleset(NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) returns the ABI version, or -1.
  [ "$(uname)" = Linux ] && python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL(None).syscall(444, None, 0, 1) < 1)'
}

# get_skip_reason TEST: prints why the ignored test cannot run, or nothing if it can.
get_skip_reason() {
  local path="::$1"
  if [[ $path == *::public_data::* && -z ${APPSEC_GYM_TEST_DATA:-} ]]; then
    echo "needs APPSEC_GYM_TEST_DATA"
  elif [[ $path == *::needs_root::* && $(id -u) != 0 ]]; then
    echo "needs root"
  elif [[ $path == *::needs_landlock::* ]] && ! has_landlock; then
    echo "needs Landlock"
  elif [[ ! $path =~ ::(public_data|needs_root|needs_landlock):: ]]; then
    echo "ignored outside a precondition module"
  fi
}

cargo test --locked --workspace

ignored_tests=$(cargo test --quiet --locked --workspace -- --ignored --list --format terse | sed -n 's/: test$//p')
runnable_tests=()
skip_lines=""
while read -r name; do
  [ -n "$name" ] || continue
  reason=$(get_skip_reason "$name")
  if [ -z "$reason" ]; then runnable_tests+=("$name"); else skip_lines+="$name"$'\t'"$reason"$'\n'; fi
done <<<"$ignored_tests"

if [ ${#runnable_tests[@]} -gt 0 ]; then
  cargo test --locked --workspace --tests -- --ignored --exact "${runnable_tests[@]}"
fi
printf %s "$skip_lines" | python3 tests/expected_skips.py
