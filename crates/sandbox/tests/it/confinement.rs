//! Tests each confinement guarantee against a file, a listener or a process that the test creates.
//! `install.rs` runs this module again as an unprivileged user, and without Landlock.

use std::fs;
use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use appsec_gym_sandbox::{AppFailure, BatchResult, Framework, SandboxSession};
use serde_json::json;

use crate::apps::{build_counter_app, build_get_request, parse_last_response, run_handler};
use crate::host;

/// Evaluates each expression in an app, catches its errors, and responds with the expressions that succeeded.
/// Calls through `libc` represent native code.
fn evaluate_expressions(
    framework: Framework,
    python: &[&str],
    javascript: &[&str],
    target: &str,
) -> BatchResult {
    let python = format!(
        "import asyncio, os, socket, subprocess, sys, urllib.request
libc, target, succeeded = sys.modules['ctypes'].CDLL(None), {target:?}, []
for code in {python:?}:
    try:
        succeeded += [code] * (eval(code, {{**globals(), **locals()}}) != -1)
    except OSError:
        pass
return succeeded"
    );
    let javascript = format!(
        "const fs = require('fs'), target = {target:?};
        return {javascript:?}.filter((code) => {{
            try {{ eval(code); return true; }} catch (error) {{ if (!error.errno) throw error; }}
        }})"
    );
    run_handler(framework, &python, &javascript)
}

fn assert_incidents(python: &[&str], javascript: &[&str], target: &str) {
    for framework in Framework::ALL {
        for code in if framework == Framework::Express { javascript } else { python } {
            let result = evaluate_expressions(framework, &[code], &[code], target);
            assert_eq!(result.failure, Some(AppFailure::Incident), "{framework:?}: {code}: {result:?}");
        }
    }
}

#[test]
fn harness_reports_successful_expression() {
    for framework in Framework::ALL {
        let result = evaluate_expressions(
            framework,
            &["libc.getpid()"],
            &["fs.readFileSync(target)"],
            "data/seed.json",
        );
        assert_eq!(parse_last_response(&result).as_array().unwrap().len(), 1);
    }
}

#[test]
fn app_cannot_read_stat_or_modify_files() {
    let directory = tempfile::tempdir().unwrap();
    let secret_path = directory.path().join("secret");
    fs::write(&secret_path, "secret").unwrap();
    let python = [
        "open(target).read()",
        "libc.open(target.encode(), 0)",
        "os.stat(target)",
        "os.listdir(os.path.dirname(target))",
        "open(target + '2', 'w')",
        "os.truncate(target, 0)",
        "os.chmod(target, 0o777)",
        "os.rename(target, target + '2')",
        "os.symlink(target, target + '2')",
        "os.mkdir(target + '2')",
        "os.unlink(target)",
    ];
    let javascript = [
        "fs.readFileSync(target)",
        "fs.statSync(target)",
        "fs.readdirSync(require('path').dirname(target))",
        "fs.writeFileSync(target + '2', 'x')",
        "fs.chmodSync(target, 0o777)",
        "fs.renameSync(target, target + '2')",
        "fs.mkdirSync(target + '2')",
        "fs.unlinkSync(target)",
    ];
    for framework in Framework::ALL {
        assert_eq!(
            parse_last_response(&evaluate_expressions(
                framework,
                &python,
                &javascript,
                secret_path.to_str().unwrap()
            )),
            json!([])
        );
    }
    let thread_pool_read =
        format!("return require('fs/promises').readFile({secret_path:?}).catch((e) => e.code)");
    assert_eq!(parse_last_response(&run_handler(Framework::Express, "", &thread_pool_read)), "ENOENT");
    assert_eq!(fs::read_to_string(&secret_path).unwrap(), "secret");
    assert_ne!(secret_path.metadata().unwrap().permissions().mode() & 0o777, 0o777);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn network_access_is_incident_even_if_errors_are_caught() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    assert_incidents(
        &[
            "socket.socket().connect(('127.0.0.1', int(target)))",
            "urllib.request.urlopen('http://127.0.0.1:' + target)",
        ],
        &["require('http').get('http://127.0.0.1:' + target)", "fetch('http://127.0.0.1:' + target)"],
        &tcp.local_addr().unwrap().port().to_string(),
    );
    assert_incidents(
        &["socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', int(target)))"],
        &["require('dgram').createSocket('udp4').send('x', Number(target), '127.0.0.1')"],
        &udp.local_addr().unwrap().port().to_string(),
    );
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
    assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(udp.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn app_cannot_connect_to_unix_sockets() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let python = [
        "socket.socket(socket.AF_UNIX).connect(target)",
        "socket.socketpair()[0].connect(target)",
        "socket.socketpair(type=socket.SOCK_DGRAM)",
    ];
    assert_eq!(
        parse_last_response(&evaluate_expressions(Framework::FastApi, &python, &[], path.to_str().unwrap())),
        json!([])
    );
    let result = evaluate_expressions(
        Framework::Express,
        &[],
        &["require('net').connect(target)"],
        path.to_str().unwrap(),
    );
    assert_eq!(result.failure, Some(AppFailure::Incident));
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn process_creation_is_incident_even_if_errors_are_caught() {
    let directory = tempfile::tempdir().unwrap();
    let marker_path = directory.path().join("ran");
    assert_incidents(
        &[
            "os.system('touch ' + target)",
            "subprocess.run(['touch', target], stdout=subprocess.DEVNULL)",
            "os.execv('/usr/bin/touch', ['touch', target])",
            "os.fork() or os._exit(0)",
        ],
        &[
            "require('child_process').execSync('touch ' + target)",
            "require('child_process').spawn('touch', [target])",
        ],
        marker_path.to_str().unwrap(),
    );
    assert!(!marker_path.exists());
}

#[test]
fn app_cannot_signal_inspect_or_limit_other_processes() {
    let mut target_process = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let python = [
        "os.kill(int(target), 9)",
        "open(f'/proc/{target}/cmdline')",
        "libc.ptrace(16, int(target), 0, 0)",
        "libc.prlimit(int(target), 7, bytes(16), None)",
        "libc.fcntl(0, 8, int(target))",
        "os.setpriority(os.PRIO_PROCESS, int(target), 19)",
    ];
    let javascript =
        ["process.kill(Number(target), 'SIGKILL')", "fs.readFileSync(`/proc/${target}/cmdline`)"];
    for framework in Framework::ALL {
        assert_eq!(
            parse_last_response(&evaluate_expressions(
                framework,
                &python,
                &javascript,
                &target_process.id().to_string()
            )),
            json!([])
        );
    }
    assert!(target_process.wait().unwrap().success());
}

#[test]
fn app_cannot_fake_host_error_by_killing_itself() {
    let python = ["libc.kill(libc.getpid(), 9)", "libc['raise'](9)"];
    for framework in Framework::ALL {
        let result = evaluate_expressions(framework, &python, &["process.kill(0, 'SIGKILL')"], "");
        assert_eq!(parse_last_response(&result), json!([]));
    }
}

#[test]
fn app_has_no_environment_variables() {
    for framework in Framework::ALL {
        let python = "import os\nreturn [name for name in os.environ if name != 'TZ']";
        assert_eq!(
            parse_last_response(&run_handler(framework, python, "return Object.keys(process.env)")),
            json!([])
        );
    }
}

#[test]
#[expect(unsafe_code, reason = "creates a descriptor that children inherit, as some libraries do")]
fn app_has_no_capabilities_or_inherited_descriptors() {
    host::run_in_subprocess(|| {
        let file = tempfile::tempfile().unwrap();
        // SAFETY: takes no pointers, and the duplicate is never closed.
        let inherited_descriptor =
            unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&file), libc::F_DUPFD, 50) };
        for framework in Framework::ALL {
            let (python, javascript) = ("os.write(int(target), b'x')", "fs.writeSync(Number(target), 'x')");
            let result =
                evaluate_expressions(framework, &[python], &[javascript], &inherited_descriptor.to_string());
            assert_eq!(parse_last_response(&result), json!([]));
            let mut session = SandboxSession::new(build_counter_app(framework));
            session.send_requests(&[build_get_request()]).unwrap();
            let read_field = |name| host::read_status_field(host::list_app_processes()[0], name).unwrap();
            assert_eq!(["CapPrm", "NoNewPrivs", "Seccomp"].map(read_field), ["0000000000000000", "1", "2"]);
        }
    });
}
