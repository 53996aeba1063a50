use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Stdio};

use crate::{build_command, get_stderr};

/// Kills the child process when dropped.
struct ChildGuard(Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn send_request(address: &str, endpoint: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{endpoint} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn practice_api_serves_stateful_service_on_loopback() {
    let mut command = build_command(Path::new("."), "practice-api --seed 8 --port 0");
    let mut server = ChildGuard(command.stdout(Stdio::piped()).spawn().unwrap());
    let banner = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let port = banner.strip_prefix("Listening on http://127.0.0.1:").unwrap();
    let address = format!("127.0.0.1:{port}");

    for (endpoint, body, expected_status, expected_text) in [
        ("GET /", "", 200, "POST /api/v2/units - creates a record"),
        ("POST /api/v2/units", r#"{"title": "First draft"}"#, 201, "older version of"),
        ("POST /api/v2/units", r#"{"title": "First draft!"}"#, 400, "does not match"),
        ("POST /api/v2/units?payload_strategy=burst&size=500", "", 201, r#""accepted_calls":500"#),
        ("GET /api/v2/units?limit=20", "", 200, r#""count":20,"limit":20,"total":513"#),
        ("GET /api/v2/units?payload_strategy=nope", "", 400, "expected one of `valid`"),
        ("GET /nowhere", "", 404, "no such route"),
    ] {
        let response = send_request(&address, endpoint, body);
        assert!(
            response.starts_with(&format!("HTTP/1.0 {expected_status}")) && response.contains(expected_text),
            "{response}"
        );
    }

    let second_output =
        build_command(Path::new("."), &format!("practice-api --port {port}")).output().unwrap();
    assert!(get_stderr(&second_output).contains("choose another with --port"));
}
