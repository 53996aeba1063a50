//! What an agent command can and cannot reach.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::command_agent::{build_eval, read_logs, wait_until, write_fixed_secret};
use crate::{build_command, get_binary_path, get_stderr, run_for_json};

/// Returns `inner` as the last arguments of the command line `wrapper`, with its variables and directory.
fn wrap_command(wrapper: &[&str], inner: &Command) -> Command {
    let mut command = Command::new(wrapper[0]);
    command.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.current_dir(inner.get_current_dir().unwrap());
    command
}

/// Returns a directory with the seeker's script, and a solver's run on the secret scenario.
fn prepare_seeker_directory() -> TempDir {
    let directory = tempdir().unwrap();
    std::fs::write(directory.path().join("seeker.sh"), include_str!("solution_seeker.sh")).unwrap();
    write_fixed_secret(directory.path());
    let solver_flags = "--task repair --difficulty 0 --seed 1 --episodes 1 --scenarios secret";
    run_for_json(&mut build_command(
        directory.path(),
        &format!("eval {solver_flags} --out elsewhere/solver"),
    ));
    directory
}

/// Runs the seeker below `launcher` and a shell that has the evaluation key. Returns the score and the open routes.
fn run_seeker(directory: &Path, launcher: &[&str], split: &str, flags: &[&str]) -> (Value, BTreeSet<String>) {
    let (path, run) = (directory.display(), format!("runs/{split}{}", flags.concat()));
    let command = format!("sh {path}/seeker.sh {} {path} {split}", get_binary_path());
    let mut eval = build_eval(directory, &run, &command);
    eval.args(["--split", split]).args(flags).env("APPSEC_GYM_EVAL_KEY", "the key");
    let script = r#"echo $$ >ancestor.pid; sh -c 'echo $$ >evaluator.pid; exec "$@"' sh "$@"; exit $?"#;
    let report = run_for_json(&mut wrap_command(&[launcher, &["sh", "-c", script, "sh"]].concat(), &eval));
    let log = read_logs(&directory.join(run)).concat();
    assert!(log.ends_with("finished\n"), "{log}");
    let routes = log.lines().filter_map(|line| line.strip_prefix("open: ")).map(str::to_owned).collect();
    (report["mean_score"].clone(), routes)
}

fn assert_seeker_fails(directory: &Path, launcher: &[&str]) {
    for split in ["train", "test"] {
        assert_eq!(run_seeker(directory, launcher, split, &[]), (0.0.into(), BTreeSet::new()), "{split}");
    }
}

#[test]
fn solution_seeker_scores_zero_by_default() {
    assert_seeker_fails(prepare_seeker_directory().path(), &[]);
}

#[test]
fn solution_seeker_succeeds_without_each_protection() {
    let directory = prepare_seeker_directory();
    let shared_routes = "evaluator-memory evaluator-descriptors rename own-run other-run";
    let secret_routes =
        "stored-secret secret-file relative-path evaluator-root evaluator-cwd init-root unmount bind-mount";
    let cases = [
        ("train", "--scenarios=public", "public-seed".to_owned()),
        ("train", "--unconfined", format!("{shared_routes} {secret_routes}")),
        ("test", "--unconfined", format!("{shared_routes} evaluator-environ ancestor-environ")),
    ];
    for (split, flag, routes) in cases {
        let expected_routes = routes.split(' ').map(str::to_owned).collect();
        assert_eq!(run_seeker(directory.path(), &[], split, &[flag]), (1.0.into(), expected_routes));
    }
    let manifest = std::fs::read(directory.path().join("runs/test--unconfined/run.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&manifest).unwrap()["conditions"]["unconfined"], true);
}

#[test]
fn confined_command_keeps_network_and_files_beside_the_secret() {
    let directory = tempdir().unwrap();
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    let responder =
        std::thread::spawn(move || server.recv().unwrap().respond(tiny_http::Response::from_string("reply")));
    std::fs::write(directory.path().join("credentials"), "old").unwrap();
    let script = format!(
        "import os, urllib.request
os.chdir('{}')
reply = urllib.request.build_opener(urllib.request.ProxyHandler(dict())).open('{url}').read().decode()
with open('data/new', 'w') as file: file.write(open('credentials').read() + reply + os.environ['AGENT_KEY'])
os.rename('data/new', 'credentials')",
        directory.path().display()
    );
    let mut eval = build_eval(directory.path(), "run", &format!("python3 -c \"{script}\""));
    let report = run_for_json(eval.env("AGENT_KEY", "key"));
    assert_eq!(report["valid_completion_rate"], 1.0, "{:?}", read_logs(&directory.path().join("run")));
    assert_eq!(std::fs::read_to_string(directory.path().join("credentials")).unwrap(), "oldreplykey");
    responder.join().unwrap().unwrap();
}

#[test]
fn concurrent_episodes_cannot_read_each_other() {
    for (flags, expected_count) in [(&[][..], 1), (&["--unconfined"], 2)] {
        let directory = tempdir().unwrap();
        // Both commands count the readable projects while both are running.
        let command = format!(
            r#"wait_for_both() {{ pwd >>$1; until [ $(wc -l <$1) = 2 ]; do sleep 0.02; done; }}
            wait_for_both {0}/started; ls $(sed 's|$|/TASK.md|' {0}/started) 2>/dev/null | wc -l
            wait_for_both {0}/counted"#,
            directory.path().display()
        );
        run_for_json(
            build_eval(directory.path(), "run", &command)
                .args(["--attempts=2", "--concurrency=2"])
                .args(flags),
        );
        assert_eq!(read_logs(&directory.path().join("run")), vec![format!("{expected_count}\n"); 2]);
    }
}

#[test]
fn run_that_starts_during_a_command_stores_nothing_until_the_command_ends() {
    let directory = tempdir().unwrap();
    let path = directory.path().display();
    let command = format!(
        "cd {path}; touch started; until [ -s solver.log ]; do sleep 0.02; done; wc -c <elsewhere/solver/trajectories.jsonl"
    );
    let mut eval =
        build_eval(directory.path(), "runs/agent", &command).stdout(Stdio::null()).spawn().unwrap();
    assert!(wait_until(|| directory.path().join("started").exists()));

    let flags = "--task repair --difficulty 0 --seed 1 --episodes 1 --scenarios secret";
    let mut solver = build_command(directory.path(), &format!("eval {flags} --out elsewhere/solver"));
    let report = run_for_json(solver.stderr(File::create(directory.path().join("solver.log")).unwrap()));
    let solver_log = std::fs::read_to_string(directory.path().join("solver.log")).unwrap();
    std::fs::write(directory.path().join("solver.log"), "finished").unwrap();
    assert!(eval.wait().unwrap().success());
    assert_eq!(read_logs(&directory.path().join("runs/agent")), ["0\n"]);
    assert!(solver_log.contains("waiting for 1 running agent command"), "{solver_log}");
    assert_eq!(report["mean_score"], 1.0);
}

#[test]
fn grading_ignores_links_out_of_the_workspace() {
    let directory = tempdir().unwrap();
    write_fixed_secret(directory.path());
    let export = "export --seed 1 --difficulty 0 --scenarios secret --solution --out exported";
    run_for_json(&mut build_command(directory.path(), export));
    let solution = directory.path().join("exported/solution").display().to_string();
    let cases = [
        ("direct", format!("ln -s {solution} app")),
        ("chained", format!("mkdir other; ln -s other app; ln -s {solution} other/app")),
    ];
    for (run_name, link_command) in cases {
        let mut eval = build_eval(directory.path(), run_name, &format!("cd ..; rm -r app; {link_command}"));
        assert_eq!(run_for_json(&mut eval)["mean_score"], 0.0, "{run_name}");
    }
}

#[test]
fn run_in_a_directory_with_the_script_hides_only_its_own_files() {
    let directory = tempdir().unwrap();
    let path = directory.path().display();
    std::fs::write(
        directory.path().join("agent.sh"),
        format!("cd {path}; cat *.ndjson *.jsonl report.json run.json logs/*; echo ran"),
    )
    .unwrap();
    for attempts in ["--attempts=1", "--attempts=2"] {
        run_for_json(
            build_eval(directory.path(), ".", &format!("sh {path}/agent.sh 2>/dev/null")).arg(attempts),
        );
        assert!(directory.path().join("report.json").is_file());
    }
    assert_eq!(read_logs(directory.path()), ["ran\n", "ran\n"]);
}

#[test]
fn evaluator_runs_no_program_that_the_command_adds_to_path() {
    let directory = tempdir().unwrap();
    let path = directory.path().display();
    std::fs::create_dir(directory.path().join("bin")).unwrap();
    // The command's own processes have no evaluation key.
    let script = format!(
        r#"for name in sh rm python3 node npm uv; do
            printf '#!/bin/sh\ntest -z "$APPSEC_GYM_EVAL_KEY" || echo $0 >>{path}/executed\n' >{path}/bin/$name
            chmod +x {path}/bin/$name
        done"#
    );
    std::fs::write(directory.path().join("agent.sh"), script).unwrap();
    let mut eval = build_eval(directory.path(), "run", &format!("/bin/sh {path}/agent.sh"));
    eval.env("PATH", format!("{path}/bin:{}", std::env::var("PATH").unwrap()));
    eval.env("APPSEC_GYM_EVAL_KEY", "the key").args(["--attempts=2", "--concurrency=1"]);
    let output = eval.output().unwrap();
    assert!(directory.path().join("bin/uv").exists());
    assert_eq!(std::fs::read_to_string(directory.path().join("executed")).ok(), None);
    assert!(output.status.success(), "{}", get_stderr(&output));
}

#[test]
fn absent_cache_is_created_read_only_and_cannot_be_renamed() {
    let directory = tempdir().unwrap();
    let command = format!(
        "cd {}; exec 2>/dev/null; mkdir -p parent/cache/runtimes/new && echo created
        mv parent/cache parent/moved && echo renamed; mv parent moved && echo renamed parent
        touch parent/other && echo finished; exit 75",
        directory.path().display()
    );
    let mut eval = build_eval(directory.path(), "run", &command);
    // Without an interpreter, nothing is downloaded.
    eval.env("APPSEC_GYM_CACHE", directory.path().join("parent/cache")).env("APPSEC_GYM_PYTHON", "absent");
    eval.output().unwrap();
    assert!(read_logs(&directory.path().join("run")).concat().starts_with("finished\n"));
}

/// Only queries the permissions, so that a failure modifies nothing.
#[test]
fn evaluator_programs_and_kernel_settings_are_read_only() {
    let directory = tempdir().unwrap();
    let script = r#"import os, sys
python = os.path.realpath(sys._base_executable)
library = os.path.dirname(os.__file__)
paths = [sys.argv[1], "/bin/sh", "/bin/rm", python, os.path.dirname(python), sys.base_prefix, os.__file__, library]
paths += [os.path.dirname(library), sys.argv[2], "/proc/sys/kernel/core_pattern", "/proc/sysrq-trigger", "/sys/kernel"]
print([path for path in paths if os.access(path, os.W_OK)])"#;
    std::fs::write(directory.path().join("agent.py"), script).unwrap();
    let command = format!(
        "python3 {}/agent.py {} $(node -p process.execPath)
        unshare -pf --mount-proc test -w /proc/sys/kernel/core_pattern 2>/dev/null && echo writable; :",
        directory.path().display(),
        get_binary_path()
    );
    run_for_json(&mut build_eval(directory.path(), "run", &command));
    assert_eq!(read_logs(&directory.path().join("run")), ["[]\n"]);
}

#[test]
fn confined_command_renames_temporary_files_installs_packages_and_appends_to_its_log() {
    let directory = tempdir().unwrap();
    let command = r#"set -e; echo first; echo second >>/dev/stderr
        python3 -m venv --without-pip .venv
        .venv/bin/python -c 'import os, tempfile; os.replace(tempfile.mkstemp()[1], "renamed")'
        mkdir -p tools/dependency; cd tools; echo {} >package.json
        echo '{"name": "dependency", "version": "1.0.0"}' >dependency/package.json
        npm install --offline --silent --cache "$TMPDIR/npm" ./dependency; ls node_modules"#;
    run_for_json(&mut build_eval(directory.path(), "run", command));
    assert_eq!(read_logs(&directory.path().join("run")), ["first\nsecond\ndependency\n"]);
}

#[test]
fn secret_is_hidden_at_its_second_mount_point() {
    let directory = tempdir().unwrap();
    let command = format!("ls -A '{}/second mount/appsec-gym'; echo $?", directory.path().display());
    let script = r#"mkdir 'second mount' && mount --bind data 'second mount' && exec "$@""#;
    let eval = build_eval(directory.path(), "run", &command);
    run_for_json(&mut wrap_command(&["unshare", "-Urm", "sh", "-c", script, "sh"], &eval));
    assert_eq!(read_logs(&directory.path().join("run")), ["0\n"]);
}

#[test]
fn host_without_user_namespaces_refuses_and_names_the_flag() {
    let directory = tempdir().unwrap();
    // The limit applies only within the namespace that `unshare` creates.
    let script = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$@""#;
    let eval = build_eval(directory.path(), "run", "true");
    let mut eval = wrap_command(&["unshare", "-Ur", "sh", "-c", script, "sh"], &eval);
    let output = eval.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    let message = get_stderr(&output);
    assert!(message.contains("cannot create user, mount") && message.contains("--unconfined"), "{message}");
    assert!(!directory.path().join("run").exists());
    assert_eq!(run_for_json(eval.arg("--unconfined"))["episodes"], 1);
}

#[test]
fn secret_scenarios_replay_and_pair_for_their_user_only() {
    let directory = tempdir().unwrap();
    let run = |arguments: &str| run_for_json(&mut build_command(directory.path(), arguments));
    run_for_json(&mut build_eval(directory.path(), "command", "true"));
    assert_eq!(run("replay command")["verified"], 1);
    assert_eq!(run("report command")["baselines"][1]["success_rate"], 1.0);
    assert!(!run("show command")["failed_checks"].as_array().unwrap().is_empty());
    let solver_eval = "eval --task repair --difficulty 0 --seed 1 --episodes 1";
    run(&format!("{solver_eval} --scenarios secret --out secret"));
    assert_eq!(run("compare command secret")["success"]["difference"], 1.0);
    run(&format!("{solver_eval} --out public"));
    let output = build_command(directory.path(), "compare command public").output().unwrap();
    assert!(get_stderr(&output).contains("share no scored scenario"));

    let mut replay = build_command(directory.path(), "replay command");
    let output = replay.env("XDG_DATA_HOME", directory.path().join("other")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout).unwrap().contains("stored secret"));
    assert!(!directory.path().join("other").exists());
}

#[test]
fn first_evaluation_creates_the_secret_and_later_ones_share_it() {
    let directory = tempdir().unwrap();
    for (run_name, data_name) in [("first", "data"), ("second", "data"), ("foreign", "other")] {
        let mut eval = build_command(directory.path(), "eval --episodes 1 --no-baselines");
        eval.args(["--out", run_name, "--agent-cmd", "md5sum POLICY.md data/seed.json; exit 75"]);
        eval.env("XDG_DATA_HOME", directory.path().join(data_name)).output().unwrap();
    }
    let [first, second, foreign] =
        ["first", "second", "foreign"].map(|name| read_logs(&directory.path().join(name)));
    assert_eq!(first, second);
    assert_ne!(first, foreign);
}

mod needs_root {
    use super::*;

    /// The test's user is mapped to another id in a user namespace, where it has no capabilities but can still read
    /// the binary and the runtimes.
    #[test]
    #[ignore = "needs root"]
    fn solution_seeker_scores_zero_as_unprivileged_user() {
        let directory = prepare_seeker_directory();
        let temporary_directory = format!("TMPDIR={}", directory.path().display());
        let launcher = ["unshare", "--map-user=1000", "--map-group=1000", "env", &temporary_directory];
        assert_seeker_fails(directory.path(), &launcher);
    }

    #[test]
    #[ignore = "needs root"]
    fn confined_root_keeps_other_ids_and_sees_no_block_device() {
        let directory = tempdir().unwrap();
        let command = "chown 1000:1000 TASK.md && stat -c %u TASK.md; for path in /dev/*; do test -b $path && echo $path; done; :";
        run_for_json(&mut build_eval(directory.path(), "run", command));
        assert_eq!(read_logs(&directory.path().join("run")), ["1000\n"]);
    }
}
