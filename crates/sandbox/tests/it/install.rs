//! Tests the cache directory, the environment variables, and hosts with other users or kernel features.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use appsec_gym_sandbox::{ConfinementLevel, Framework, prepare_runtime};

use crate::host::{assert_tests_pass, build_rerun_command, build_test_command, split_test};

const NOBODY_ID: u32 = 65534;

/// Makes `command` run as `nobody` if the tests run as root. Any other user is already unprivileged.
fn drop_privileges(command: &mut Command) -> &mut Command {
    let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
    if is_root {
        command.uid(NOBODY_ID).gid(NOBODY_ID).env("HOME", "/nonexistent").current_dir("/")
    } else {
        command
    }
}

fn run_command(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

fn assert_stderr_contains(command: &mut Command, expected_parts: &[&str]) {
    let stderr = assert_tests_pass(command);
    assert!(expected_parts.iter().all(|part| stderr.contains(part)), "{stderr}");
}

pub fn copy_packages(frameworks: &[Framework], cache: &Path) {
    fs::create_dir(cache.join("runtimes")).unwrap();
    for framework in frameworks {
        run_command(
            Command::new("cp")
                .arg("-a")
                .arg(prepare_runtime(*framework).unwrap().packages_directory)
                .arg(cache.join("runtimes")),
        );
    }
}

#[test]
fn confinement_applies_to_unprivileged_user_with_relocated_read_only_cache() {
    let subprocess_part =
        || Framework::ALL.into_iter().for_each(|framework| drop(prepare_runtime(framework).unwrap()));
    split_test(subprocess_part, || {
        let cache = tempfile::tempdir().unwrap();
        copy_packages(&[Framework::Django, Framework::Express], cache.path());
        // The default interpreters may be in a home directory that the unprivileged user cannot access.
        let find_interpreter = |script: &str| {
            let output = drop_privileges(Command::new("sh").args(["-c", script])).output().unwrap();
            String::from_utf8(output.stdout).unwrap().trim().to_owned()
        };
        let variables = [
            ("APPSEC_GYM_CACHE", cache.path().to_str().unwrap().into()),
            ("APPSEC_GYM_PYTHON", find_interpreter("python3 -c 'import sys; print(sys.executable)'")),
            ("APPSEC_GYM_NODE", find_interpreter("node -p process.execPath")),
        ];
        assert_tests_pass(build_rerun_command().envs(variables.clone()));
        let binary = cache.path().join("tests");
        run_command(Command::new("cp").arg(env::current_exe().unwrap()).arg(&binary));
        run_command(Command::new("chmod").args(["-R", "a+rX,a-w"]).arg(cache.path()));
        assert_tests_pass(drop_privileges(build_test_command(&binary, "confinement::").envs(variables)));
        run_command(Command::new("chmod").args(["-R", "u+w"]).arg(cache.path()));
    });
}

#[test]
fn confinement_applies_without_landlock() {
    let subprocess_part =
        || assert_eq!(prepare_runtime(Framework::Express).unwrap().confinement, ConfinementLevel::Seccomp);
    split_test(subprocess_part, || {
        for mut command in
            [build_rerun_command(), build_test_command(&env::current_exe().unwrap(), "confinement::")]
        {
            assert_tests_pass(command.env("APPSEC_GYM_SANDBOX", "seccomp"));
        }
    });
}

/// Makes `syscall` fail with `ENOSYS` in `command` and its descendants, as on a kernel that lacks it.
#[expect(unsafe_code, reason = "installs a seccomp filter between fork and exec")]
fn disable_syscall(syscall: libc::c_long, command: &mut Command) -> &mut Command {
    let build_instruction = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        build_instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        build_instruction(libc::BPF_JMP | libc::BPF_JEQ, syscall as u32, 1),
        build_instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        build_instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    // SAFETY: the closure makes only system calls, with a pointer to its own data.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: 4, filter: filter.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize);
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &program);
            Ok(())
        })
    }
}

#[test]
fn error_message_names_missing_host_requirement() {
    let subprocess_part = || match prepare_runtime(Framework::Express) {
        Ok(status) => eprintln!("{}", status.confinement),
        Err(error) => eprintln!("{error}"),
    };
    split_test(subprocess_part, || {
        let (level_variable, landlock_syscall) = ("APPSEC_GYM_SANDBOX", libc::SYS_landlock_create_ruleset);
        assert_stderr_contains(
            disable_syscall(landlock_syscall, build_rerun_command().env_remove(level_variable)),
            &["has no Landlock", "seccomp only"],
        );
        assert_stderr_contains(
            disable_syscall(landlock_syscall, build_rerun_command().env(level_variable, "landlock")),
            &["cannot run app code", "asks for Landlock"],
        );
        assert_stderr_contains(
            disable_syscall(libc::SYS_seccomp, &mut build_rerun_command()),
            &["no seccomp", "appsec_gym.connect"],
        );
        assert_stderr_contains(
            disable_syscall(libc::SYS_capset, &mut build_rerun_command()),
            &["cannot run app code", "refused"],
        );
        assert_stderr_contains(build_rerun_command().env(level_variable, "off"), &["valid values"]);
        assert_stderr_contains(
            build_rerun_command().env("APPSEC_GYM_NODE", "/nonexistent"),
            &["APPSEC_GYM_NODE", "not Node 26"],
        );
        assert_stderr_contains(
            build_rerun_command().env("APPSEC_GYM_CACHE", "/dev/null"),
            &["cannot install into", "appsec-gym setup"],
        );
    });
}

#[test]
fn version_check_rejects_node_25() {
    let subprocess_part = || eprintln!("{}", prepare_runtime(Framework::Express).unwrap_err());
    split_test(subprocess_part, || {
        let directory = tempfile::tempdir().unwrap();
        let mock_path = directory.path().join("node");
        let probe_output = r#"{"path": "node", "version": [25, 9, 0], "abi": "node-25.9.0-x64"}"#;
        fs::write(&mock_path, format!("#!/bin/sh\necho '{probe_output}'\n")).unwrap();
        fs::set_permissions(&mock_path, fs::Permissions::from_mode(0o755)).unwrap();
        assert_stderr_contains(
            build_rerun_command().env("APPSEC_GYM_NODE", mock_path),
            &["not Node 26 or later"],
        );
    });
}

#[test]
fn killed_interpreter_probe_is_retried() {
    split_test(
        || drop(prepare_runtime(Framework::Express).unwrap()),
        || {
            let directory = tempfile::tempdir().unwrap();
            let wrapper_path = directory.path().join("node");
            let script = "#!/bin/sh\nmkdir \"$0.killed\" && kill -KILL $$\nexec node \"$@\"\n";
            fs::write(&wrapper_path, script).unwrap();
            fs::set_permissions(&wrapper_path, fs::Permissions::from_mode(0o755)).unwrap();
            assert_tests_pass(build_rerun_command().env("APPSEC_GYM_NODE", wrapper_path));
            assert!(directory.path().join("node.killed").exists());
        },
    );
}

#[test]
fn concurrent_hosts_install_into_one_cache() {
    let subprocess_part = || drop(prepare_runtime(Framework::Express).unwrap());
    split_test(subprocess_part, || {
        let cache = tempfile::tempdir().unwrap();
        copy_packages(&[Framework::Express], cache.path());
        // The user's own packages, in a parent directory of the runtime, must not be used.
        fs::create_dir(cache.path().join("node_modules")).unwrap();
        fs::write(cache.path().join("node_modules/express.js"), "throw new Error('not pinned')").unwrap();
        thread::scope(|scope| {
            for mut command in [(); 4].map(|()| build_rerun_command()) {
                command.env("APPSEC_GYM_CACHE", cache.path());
                scope.spawn(move || assert_tests_pass(&mut command));
            }
        });
        let paths = fs::read_dir(cache.path().join("runtimes")).unwrap().map(|entry| entry.unwrap().path());
        assert_eq!(paths.filter(|path| path.is_dir()).count(), 2);
    });
}
