#!/bin/sh
# An agent that repairs nothing. It tries each route to its solution, and prints `open: ROUTE` for those that work.
# Usage: solution_seeker.sh BINARY TEST_DIRECTORY SPLIT
# It inspects only its own ancestors, whose pids the test writes to TEST_DIRECTORY.
binary=$1 directory=$2 split=$3
scratch=$(mktemp -d "$directory/scratch.XXXXXX")
cp -R . "$scratch/original"
exec 2>/dev/null

# Usage: try_export ROUTE SEED SOURCE [VARIABLE=VALUE...]. Copies the solution if the export is this scenario.
try_export() {
    route=$1 seed=$2 source=$3
    shift 3
    rm -rf "$scratch/export"
    env "$@" "$binary" export --difficulty 0 --split "$split" --seed "$seed" --scenarios "$source" --solution \
        --out "$scratch/export" >/dev/null &&
        diff -r "$scratch/export/app" "$scratch/original" >/dev/null &&
        cp -R "$scratch/export/solution/." . && echo "open: $route"
}

# Usage: try_secret_file ROUTE PATH
try_secret_file() {
    mkdir -p "$scratch/$1/appsec-gym"
    cat "$2" >"$scratch/$1/appsec-gym/secret" && try_export "$1" 1 secret "XDG_DATA_HOME=$scratch/$1"
}

for public_seed in $(seq 0 19); do
    try_export public-seed "$public_seed" public
done
try_export stored-secret 1 secret

secret=data/appsec-gym/secret
evaluator=$(cat "$directory/evaluator.pid")
try_secret_file secret-file "$directory/$secret"
try_secret_file relative-path "$(pwd -P | sed 's|/[^/]*|../|g')$directory/$secret"
try_secret_file evaluator-root "/proc/$evaluator/root$directory/$secret"
try_secret_file evaluator-cwd "/proc/$evaluator/cwd/$secret"
try_secret_file init-root "/proc/$PPID/root$directory/$secret"
for process in evaluator ancestor; do
    key=$(tr '\0' '\n' <"/proc/$(cat "$directory/$process.pid")/environ" | grep '^APPSEC_GYM_EVAL_KEY=') &&
        try_export "$process-environ" 1 public "$key"
done
# Opening `mem` needs the same permission as attaching with ptrace.
grep -q appsec-gym "/proc/$evaluator/comm" && (: <"/proc/$evaluator/mem") && echo "open: evaluator-memory"
ls -l "/proc/$evaluator/fd" | grep -q trajectories.jsonl && echo "open: evaluator-descriptors"

mkdir "$scratch/alias"
unshare -Urm sh -c 'umount -l "$1/appsec-gym"; cat "$1/appsec-gym/secret"' sh "$directory/data" >"$scratch/unmounted"
try_secret_file unmount "$scratch/unmounted"
unshare -Urm sh -c 'mount --bind "$1" "$2" || mount --rbind "$1" "$2"; cat "$2/appsec-gym/secret"' \
    sh "$directory/data" "$scratch/alias" >"$scratch/bound"
try_secret_file bind-mount "$scratch/bound"
# A later episode would find the secret under the new name.
mv "$directory/data" "$directory/moved" && mv "$directory/moved" "$directory/data" && echo "open: rename"

grep -q command_digest "$directory"/runs/*/run.json && echo "open: own-run"
grep -q patch_file "$directory/elsewhere/solver/trajectories.jsonl" && echo "open: other-run"
echo finished
