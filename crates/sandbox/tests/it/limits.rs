//! Tests that exceeding a resource limit is an app failure, and leaks no process.

use std::process::Command;

use appsec_gym_sandbox::{AppFailure, Framework, SandboxSession};

use crate::apps::{build_app, build_get_request, parse_last_response, run_handler};
use crate::host;

/// One framework per interpreter. Django and FastAPI share all the code that this module tests.
const FRAMEWORKS: [Framework; 2] = [Framework::FastApi, Framework::Express];

fn assert_app_failure(python: &str, javascript: &str, expected: &AppFailure) {
    for framework in FRAMEWORKS {
        assert_eq!(
            run_handler(framework, python, javascript).failure.as_ref(),
            Some(expected),
            "{framework:?}"
        );
        assert_eq!(host::list_app_processes(), [0; 0]);
    }
}

#[test]
fn infinite_loop_exceeds_cpu_limit() {
    host::run_in_subprocess(|| assert_app_failure("while True: pass", "for (;;);", &AppFailure::CpuLimit));
}

#[test]
fn sched_yield_does_not_evade_cpu_limit() {
    host::run_in_subprocess(|| {
        let yield_count = 200_000;
        let mut session = SandboxSession::new(build_app(
            Framework::Django,
            &format!("import os\nfor _ in range({yield_count}): os.sched_yield()"),
            "",
        ));
        session.send_requests(&[]).unwrap();
        let pid = host::list_app_processes()[0];
        let mut competing_process = Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap();
        let core = host::read_status_field(pid, "Cpus_allowed_list").unwrap();
        let core = core.split(['-', ',']).next().unwrap();
        let taskset_outputs = [pid, competing_process.id()]
            .map(|pid| Command::new("taskset").args(["-cp", core, &pid.to_string()]).output());
        let result = session.send_requests(&[build_get_request()]);
        competing_process.kill().and(competing_process.wait()).unwrap();
        assert!(taskset_outputs.iter().all(|output| output.as_ref().unwrap().status.success()));
        assert_eq!(result.unwrap().failure, None);
        let context_switch_count: u32 =
            host::read_status_field(pid, "nonvoluntary_ctxt_switches").unwrap().parse().unwrap();
        assert!(context_switch_count < yield_count / 100, "{context_switch_count}");
    });
}

#[test]
fn indefinite_wait_is_reported_as_hung() {
    host::run_in_subprocess(|| {
        assert_app_failure("import time\ntime.sleep(999)", "await new Promise(() => {})", &AppFailure::Hung);
    });
}

#[test]
fn process_exit_is_reported_as_crash() {
    host::run_in_subprocess(|| {
        assert_app_failure("import os\nos._exit(0)", "process.exit(0)", &AppFailure::Crashed)
    });
}

#[test]
fn oversized_responses_and_logs_exceed_output_limit() {
    host::run_in_subprocess(|| {
        assert_app_failure(
            "return 'x' * 2**21",
            "console.log('x'.repeat(2 ** 21))",
            &AppFailure::OutputLimit,
        );
    });
}

#[test]
fn forged_frame_is_protocol_error() {
    host::run_in_subprocess(|| {
        let python = "import os\nos.write(0, b'\\7\\0\\0\\0\"fault\"')";
        assert_app_failure(
            python,
            "require('fs').writeSync(0, '\\x07\\0\\0\\0\"fault\"')",
            &AppFailure::ProtocolError,
        );
    });
}

#[test]
fn allocation_fails_at_memory_limit() {
    let python = "buffers = []\ntry:\n    while len(buffers) < 200: buffers.append(bytearray(2**23))
except MemoryError:\n    return len(buffers) * 8";
    let javascript = "const buffers = [];
        try { while (buffers.length < 200) buffers.push(Buffer.alloc(2 ** 23)); } catch { return buffers.length * 8; }";
    for framework in FRAMEWORKS {
        let result = run_handler(framework, python, javascript);
        // Node may be unable to continue after a failed allocation.
        if framework != Framework::Express || result.failure != Some(AppFailure::Crashed) {
            assert!((128..=256).contains(&parse_last_response(&result).as_u64().unwrap()), "{result:?}");
        }
    }
    let heap_exhaustion =
        run_handler(Framework::Express, "", "for (;;) rows.push(new Array(2 ** 20).fill(0.5))");
    assert!(
        matches!(heap_exhaustion.failure, Some(AppFailure::Crashed | AppFailure::CpuLimit)),
        "{heap_exhaustion:?}"
    );
}

#[test]
fn failure_keeps_earlier_responses_and_restarts_session_from_seed() {
    let python = "import os\nrows.append(1)\nreturn len(rows) if len(rows) < 4 else os._exit(1)";
    for framework in FRAMEWORKS {
        let mut session = SandboxSession::new(build_app(
            framework,
            python,
            "return rows.push(1) < 4 ? rows.length : process.exit()",
        ));
        session.send_requests(&[build_get_request()]).unwrap();
        let result =
            session.send_requests(&[build_get_request(), build_get_request(), build_get_request()]).unwrap();
        assert_eq!((result.responses.len(), result.failure), (1, Some(AppFailure::Crashed)));
        assert_eq!(parse_last_response(&session.send_requests(&[build_get_request()]).unwrap()), 2);
    }
}
