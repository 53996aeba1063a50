//! Tests that apps that sleep or loop do not block other apps.

use std::thread;

use appsec_gym_sandbox::{AppFailure, Framework, SandboxSession, prepare_runtime, run_app};

use crate::apps::{build_app, build_counter_app, build_get_request, parse_last_response};
use crate::host::{list_app_processes, run_in_subprocess, wait_until};

/// Limits the calling thread, and the threads and processes that it starts, to one core.
#[expect(unsafe_code, reason = "the standard library cannot set an affinity")]
fn restrict_to_one_core() {
    // SAFETY: `cpu_set_t` holds only integers, and the pointer is to a live local.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
}

/// Starts `app_count` apps that run `python` on one core. Asserts that they all start, and that another app
/// finishes, before the first of them fails with `expected`.
fn assert_app_finishes_first(app_count: usize, python: &str, expected: &AppFailure) {
    restrict_to_one_core();
    prepare_runtime(Framework::Django).unwrap();
    let app = build_app(Framework::Django, python, "");
    thread::scope(|scope| {
        let slow_threads: Vec<_> =
            (0..app_count).map(|_| scope.spawn(|| run_app(&app, &[build_get_request()]).unwrap())).collect();
        let has_any_finished = || slow_threads.iter().any(|slow_thread| slow_thread.is_finished());
        wait_until("all apps start", || list_app_processes().len() == app_count || has_any_finished());
        let result = run_app(&build_counter_app(Framework::Django), &[build_get_request()]).unwrap();
        assert!(!has_any_finished());
        assert_eq!(parse_last_response(&result), 2);
        for slow_thread in slow_threads {
            assert_eq!(slow_thread.join().unwrap().failure.as_ref(), Some(expected));
        }
    });
}

#[test]
fn sleeping_apps_do_not_block_other_app() {
    run_in_subprocess(|| assert_app_finishes_first(3, "import time\ntime.sleep(999)", &AppFailure::Hung));
}

#[test]
fn looping_apps_do_not_block_other_app() {
    // Closing the channel must not exempt an app from scheduling.
    let python = "import os\nos.close(0)\nwhile True: pass";
    run_in_subprocess(|| assert_app_finishes_first(2, python, &AppFailure::CpuLimit));
}

#[test]
fn sleeping_app_resumes_with_its_state() {
    let python = "import time\ntime.sleep(0.25)\nrows.append(sum(range(10**7)))\nreturn len(rows)";
    let javascript = "await new Promise((resolve) => setTimeout(resolve, 250));
        let sum = 0; for (let index = 0; index < 1e8; index++) sum += index; return rows.push(sum)";
    for framework in [Framework::FastApi, Framework::Express] {
        let mut session = SandboxSession::new(build_app(framework, python, javascript));
        let result = session.send_requests(&[build_get_request(), build_get_request()]).unwrap();
        assert_eq!(parse_last_response(&result), 3);
    }
}
