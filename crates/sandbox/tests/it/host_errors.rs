//! Tests that host errors neither change a result nor leak a process.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use appsec_gym_sandbox::{
    AppRequest, Framework, SandboxError, SandboxSession, get_cpu_time, prepare_runtime, run_app,
};

use crate::apps::{build_app, build_counter_app, build_get_request, parse_last_response, run_handler};
use crate::host::{self, list_app_processes, list_fork_servers, run_in_subprocess, send_signal, wait_until};

#[test]
fn session_recovers_after_process_and_fork_server_are_killed() {
    run_in_subprocess(|| {
        for framework in Framework::ALL {
            let mut session = SandboxSession::new(build_counter_app(framework));
            session.send_requests(&[build_get_request(), build_get_request()]).unwrap();
            for pid in [list_app_processes(), list_fork_servers()].concat() {
                send_signal(pid, libc::SIGKILL);
            }
            let result = session.send_requests(&[build_get_request()]).unwrap();
            assert_eq!((result.responses.len(), parse_last_response(&result)), (1, 4.into()));
            drop(session);
            assert_eq!(list_app_processes(), [0; 0]);
        }
    });
}

#[test]
fn killing_fork_server_during_request_affects_no_session() {
    run_in_subprocess(|| {
        let mut idle_session = SandboxSession::new(build_counter_app(Framework::Django));
        idle_session.send_requests(&[build_get_request()]).unwrap();
        let fork_server_pid = list_fork_servers()[0];
        send_signal(fork_server_pid, libc::SIGSTOP);
        let client_thread =
            thread::spawn(|| run_app(&build_counter_app(Framework::Django), &[build_get_request()]).unwrap());
        thread::sleep(Duration::from_millis(300));
        assert!(!client_thread.is_finished());
        send_signal(fork_server_pid, libc::SIGKILL);
        assert_eq!(parse_last_response(&client_thread.join().unwrap()), 2);
        assert_eq!(parse_last_response(&idle_session.send_requests(&[build_get_request()]).unwrap()), 3);
        assert_eq!(list_app_processes().len(), 1);
        assert!(matches!(list_fork_servers()[..], [new_pid] if new_pid != fork_server_pid));
    });
}

#[test]
fn signals_other_than_kill_and_stop_have_no_effect() {
    run_in_subprocess(|| {
        let python = "import time\ntime.sleep(0.2)\nrows.append(1)\nreturn len(rows)";
        let javascript = "process.on('SIGTERM', () => process.exit());
            await new Promise((resolve) => setTimeout(resolve, 200)); return rows.push(1)";
        for framework in Framework::ALL {
            let mut session = SandboxSession::new(build_app(framework, python, javascript));
            session.send_requests(&[build_get_request()]).unwrap();
            let pids = host::list_children(std::process::id());
            let signals = || (1..=libc::SIGSYS).chain([libc::SIGRTMAX()]);
            let send_all_signals = || {
                for signal in signals().filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal)) {
                    pids.iter().for_each(|pid| send_signal(*pid, signal));
                }
            };
            send_all_signals();
            thread::scope(|scope| {
                let client_thread = scope.spawn(|| session.send_requests(&[build_get_request()]).unwrap());
                wait_until("the request returns", || {
                    send_all_signals();
                    client_thread.is_finished()
                });
                assert_eq!(parse_last_response(&client_thread.join().unwrap()), 3);
            });
            assert_eq!(host::list_children(std::process::id()), pids);
        }
    });
}

#[test]
fn transient_crash_is_retried() {
    run_in_subprocess(|| {
        // The app reads its real pid, so that only the session's first process crashes.
        let python = "import os, sys
if request['q'] == str(sys.modules['ctypes'].CDLL(None).getpid()): os._exit(1)
rows.append(1)
return len(rows)";
        let mut session = SandboxSession::new(build_app(Framework::Django, python, ""));
        session.send_requests(&[build_get_request()]).unwrap();
        let pid = list_app_processes()[0];
        let result = session.send_requests(&[AppRequest::new("GET", format!("/x?q={pid}"))]).unwrap();
        assert_eq!(parse_last_response(&result), 3);
        assert_ne!(list_app_processes(), [pid]);
    });
}

#[test]
fn node_tolerates_thread_first_scheduled_after_confinement() {
    let subprocess_part = || {
        let javascript = "await new Promise((resolve) => setTimeout(resolve, 500)); return 1";
        assert_eq!(parse_last_response(&run_handler(Framework::Express, "", javascript)), 1);
    };
    host::split_test(subprocess_part, || {
        let directory = tempfile::tempdir().unwrap();
        let capture_stdout = |program, arguments: [&str; 2]| {
            String::from_utf8(Command::new(program).args(arguments).output().unwrap().stdout).unwrap()
        };
        // Apps start without PATH, so the shebang needs an absolute path.
        let python = capture_stdout("python3", ["-c", "import sys; print(sys.executable)"]);
        let wrapper_path = directory.path().join("late_threads.py");
        fs::write(&wrapper_path, format!("#!{python}{}", include_str!("late_threads.py"))).unwrap();
        fs::set_permissions(&wrapper_path, fs::Permissions::from_mode(0o755)).unwrap();
        symlink(capture_stdout("node", ["-p", "process.execPath"]).trim(), directory.path().join("node"))
            .unwrap();
        host::assert_tests_pass(host::build_rerun_command().env("APPSEC_GYM_NODE", wrapper_path));
        let late_thread_count = fs::read_to_string(directory.path().join("late_thread_count"));
        assert!(
            late_thread_count.is_ok_and(|count| count != "0"),
            "no thread was suspended; is ptrace allowed here?"
        );
    });
}

#[test]
fn repeated_external_kill_is_host_error() {
    run_in_subprocess(|| {
        prepare_runtime(Framework::Django).unwrap();
        let client_thread = thread::spawn(|| {
            run_app(&build_app(Framework::Django, "while True: pass", ""), &[build_get_request()])
        });
        let mut killed_pids = Vec::new();
        wait_until("`run_app` returns", || {
            for pid in list_app_processes() {
                if !killed_pids.contains(&pid) {
                    send_signal(pid, libc::SIGKILL);
                    killed_pids.push(pid);
                }
            }
            client_thread.is_finished()
        });
        assert!(matches!(client_thread.join().unwrap(), Err(SandboxError::Host(_))));
    });
}

#[test]
fn stopped_app_and_fork_server_are_replaced() {
    run_in_subprocess(|| {
        let mut session = SandboxSession::new(build_counter_app(Framework::Django));
        session.send_requests(&[build_get_request()]).unwrap();
        let stopped_pids = host::list_children(std::process::id());
        assert_eq!(stopped_pids.len(), 2);
        stopped_pids.iter().for_each(|pid| send_signal(*pid, libc::SIGSTOP));
        let client_thread = thread::spawn(move || session.send_requests(&[build_get_request()]).unwrap());
        wait_until("the request returns", || client_thread.is_finished());
        assert_eq!(parse_last_response(&client_thread.join().unwrap()), 3);
        assert!(host::list_children(std::process::id()).iter().all(|pid| !stopped_pids.contains(pid)));
    });
}

#[test]
fn idle_processes_are_capped_and_evicted() {
    run_in_subprocess(|| {
        let start_session = || {
            let mut session = SandboxSession::new(build_counter_app(Framework::Django));
            session.send_requests(&[build_get_request()]).unwrap();
            session
        };
        // The threads that started the fork server and the apps exit before the apps are reused.
        let client_threads: Vec<_> = (0..40).map(|_| thread::spawn(start_session)).collect();
        let mut sessions: Vec<_> =
            client_threads.into_iter().map(|client_thread| client_thread.join().unwrap()).collect();
        assert!((1..=32).contains(&list_app_processes().len()));
        let initial_cpu_time = get_cpu_time();
        wait_until("idle processes exit", || list_app_processes().is_empty());
        assert!(get_cpu_time() > initial_cpu_time);
        assert_eq!(parse_last_response(&sessions[0].send_requests(&[build_get_request()]).unwrap()), 3);
    });
}

#[test]
fn killing_host_terminates_fork_servers_and_apps() {
    let subprocess_part = || {
        let mut idle_session = SandboxSession::new(build_counter_app(Framework::Express));
        idle_session.send_requests(&[build_get_request()]).unwrap();
        let mut sleeping_session =
            SandboxSession::new(build_app(Framework::Django, "import time\ntime.sleep(999)", ""));
        sleeping_session.send_requests(&[]).unwrap();
        println!("started");
        sleeping_session.send_requests(&[build_get_request()]).unwrap();
        thread::sleep(Duration::from_secs(60));
    };
    host::split_test(subprocess_part, || {
        let mut host_process = host::build_rerun_command().stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(host_process.stdout.take().unwrap()).lines();
        assert!(output.any(|line| line.unwrap().ends_with("started")));
        thread::sleep(Duration::from_millis(100));
        let children = host::list_children(host_process.id());
        host_process.kill().and(host_process.wait()).unwrap();
        assert!(children.len() >= 3, "{children:?}");
        let has_exited =
            |pid: &u32| host::read_status_field(*pid, "State").is_none_or(|state| state.starts_with('Z'));
        wait_until("the child processes exit", || children.iter().all(has_exited));
    });
}

#[test]
#[expect(unsafe_code, reason = "forks, as Python's multiprocessing does")]
fn forked_host_is_independent_of_parent() {
    run_in_subprocess(|| {
        let mut session = SandboxSession::new(build_counter_app(Framework::Express));
        session.send_requests(&[build_get_request()]).unwrap();
        let idle_pids = list_app_processes();
        // SAFETY: the other threads are idle, and the child exits through `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let has_passed = parse_last_response(
                &session.send_requests(&[build_get_request(), build_get_request()]).unwrap(),
            ) == 4
                && parse_last_response(&run_handler(Framework::Express, "", "return 1")) == 1;
            drop(session);
            // SAFETY: takes no pointers.
            unsafe { libc::_exit(if has_passed { 42 } else { 1 }) };
        }
        let mut status = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(libc::WEXITSTATUS(status), 42);
        assert_eq!(parse_last_response(&session.send_requests(&[build_get_request()]).unwrap()), 3);
        assert_eq!(list_app_processes(), idle_pids);
    });
}
