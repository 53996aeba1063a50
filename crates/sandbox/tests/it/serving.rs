//! Tests request handling, imports, error output and determinism for apps that stay within the limits.

use appsec_gym_sandbox::{
    AppFailure, AppRequest, Framework, SandboxSession, list_allowed_imports, list_pinned_packages, run_app,
};
use serde_json::json;

use crate::apps::{build_app, build_counter_app, build_get_request, parse_last_response, run_handler};

#[test]
fn app_receives_path_query_headers_and_body() {
    for framework in Framework::ALL {
        let echo_app = build_app(
            framework,
            "print('seen')\nreturn [request, rows]",
            "console.log('seen'); return [request, rows]",
        );
        let body = json!({"text": "é😀".repeat(10_000)});
        let request = AppRequest::new("post", "/a é?q=b c").with_header("X-Who", "ann").with_json(&body);
        let result = run_app(&echo_app, &vec![request; 8]).unwrap();
        assert_eq!(
            parse_last_response(&result),
            json!([{"name": "a é", "q": "b c", "who": "ann", "body": body}, ["seeded"]])
        );
        assert!(result.responses.iter().all(|response| response.logs == "seen\n"));
        let is_json = |(name, value): &(String, String)| name == "content-type" && value.contains("json");
        assert!(result.responses[0].headers.iter().any(is_json));
    }
}

#[test]
fn malformed_requests_return_400_without_calling_app() {
    for framework in Framework::ALL {
        let malformed_requests = [
            AppRequest::new("G T", "/x"),
            AppRequest::new("GET", "x"),
            build_get_request().with_header("a", "b\r\nc: d"),
        ];
        let result = run_app(
            &build_counter_app(framework),
            &[&malformed_requests[..], &[AppRequest::new("GET", "/no/route"), build_get_request()]].concat(),
        )
        .unwrap();
        assert_eq!(
            result.responses.iter().map(|response| response.status).collect::<Vec<_>>(),
            [400, 400, 400, 404, 200]
        );
        assert_eq!(parse_last_response(&result), 2);
    }
}

#[test]
fn session_state_persists_and_is_isolated() {
    for framework in Framework::ALL {
        let mut session = SandboxSession::new(build_counter_app(framework));
        assert_eq!(
            parse_last_response(&session.send_requests(&[build_get_request(), build_get_request()]).unwrap()),
            3
        );
        assert_eq!(
            parse_last_response(&run_app(&build_counter_app(framework), &[build_get_request()]).unwrap()),
            2
        );
        assert!(session.send_requests(&[]).unwrap().responses.is_empty());
        assert_eq!(parse_last_response(&session.send_requests(&[build_get_request()]).unwrap()), 4);
    }
}

#[test]
fn handler_error_returns_500_and_logs_only_project_files() {
    for framework in Framework::ALL {
        let response = run_handler(framework, "return missing", "return missing").responses.remove(0);
        assert_eq!(response.status, 500);
        assert!(
            response.logs.contains("handler.") && response.logs.contains("is not defined"),
            "{}",
            response.logs
        );
        assert!(!format!("{response:?}").contains("runtimes"), "{response:?}");
    }
}

#[test]
fn syntax_error_is_load_failure_with_line_number() {
    for framework in Framework::ALL {
        let failure = run_handler(framework, "return )", "return )").failure;
        let Some(AppFailure::Load(text)) = failure else { panic!("{failure:?}") };
        assert!(text.contains("\"app/handler.py\", line 3") || text.contains("src/handler.js:2"), "{text}");
        assert!(text.contains("SyntaxError") && !text.contains("runtimes"), "{text}");
    }
}

#[test]
fn only_allowed_imports_load() {
    for framework in Framework::ALL {
        let names = list_allowed_imports(framework);
        let python = format!("import {}\nreturn 1", names.join(", "));
        assert_eq!(
            parse_last_response(&run_handler(
                framework,
                &python,
                &format!("{names:?}.map(require); return 1")
            )),
            1
        );
        let denied_import = run_handler(framework, "import ctypes", "require('worker_threads')");
        assert!(denied_import.responses[0].logs.contains("among the allowed imports"), "{denied_import:?}");
    }
}

#[test]
fn common_library_calls_succeed_without_file_access() {
    let python = "import datetime, hashlib, os, urllib.request, uuid, logging, http.cookies
logging.getLogger('app').warning('%s', 'a'.encode('utf-16'))
os.path.expanduser('~'), uuid.uuid1(), hashlib.pbkdf2_hmac('sha256', b'a', b'b', 1)
return datetime.datetime.strptime('2020', '%Y').year";
    let javascript = "const crypto = require('node:crypto');
        await require('util').promisify(crypto.pbkdf2)('a', 'b', 1, 8, 'sha256');
        await require('timers/promises').setTimeout(1);
        require('express')().listen(0);
        structuredClone(new URL('http://localhost/').pathname), 'a'.localeCompare('b'), new Date().toLocaleString();
        return new Date('2020').getFullYear()";
    for framework in Framework::ALL {
        assert_eq!(parse_last_response(&run_handler(framework, python, javascript)), 2020);
    }
    let django = "import django.contrib.auth.decorators, django.forms, django.utils.timezone as zone
from django.core.cache import cache
cache.set('year', zone.localtime().year)
return [cache.get('year'), django.utils.translation.gettext('No')]";
    assert_eq!(parse_last_response(&run_handler(Framework::Django, django, "")), json!([2025, "No"]));
}

#[test]
fn clock_and_random_sources_are_deterministic() {
    let python = "import datetime, os, random, secrets, time, uuid
return [time.time(), datetime.datetime.now().isoformat(), str(datetime.date.today()), hash('a'), time.monotonic(),
    random.random(), random.Random().random(), secrets.token_hex(), str(uuid.uuid4()), os.getpid()]";
    let javascript = "const { randomBytes, randomInt, randomUUID } = require('crypto');
        return [Date.now() / 1000, new Date(), Math.random(), randomBytes(8), randomInt(1e9), randomUUID(),
            crypto.randomUUID(), performance.now(), process.hrtime()]";
    for framework in Framework::ALL {
        let [first, second] = [(); 2].map(|()| {
            run_app(&build_app(framework, python, javascript), &[build_get_request(), build_get_request()])
                .unwrap()
        });
        assert_eq!(first.responses, second.responses);
        assert_eq!(parse_last_response(&first)[0].as_f64(), Some(1_767_225_601.0));
        assert!(parse_last_response(&first)[1].as_str().unwrap().starts_with("2026-01-01T00:00:01"));
    }
}

#[test]
fn secondary_clocks_and_random_sources_are_deterministic() {
    let python = "import logging, os, random, threading, time
random.seed()
return [time.ctime(), time.asctime(), time.clock_gettime(time.CLOCK_REALTIME), time.clock_gettime_ns(0),
    time.process_time(), time.thread_time_ns(), logging.makeLogRecord({}).relativeCreated, list(os.times()),
    os.getrandom(8).hex(), random.random(), threading.get_native_id(), threading.current_thread().native_id]";
    let javascript = "const crypto = require('node:crypto'), { promisify } = require('util'), { Now } = Temporal;
        const format = new Intl.DateTimeFormat('en-GB', { dateStyle: 'short', timeStyle: 'medium' });
        console.time('t'), console.timeEnd('t');
        return [Now.instant(), Now.zonedDateTimeISO(), Now.plainDateTimeISO('+01:00'), Now.plainDateISO(),
            Now.plainTimeISO(), format.format(), format.formatToParts().map((part) => part.value).join(''),
            new (new Date().constructor)(), new File([], 'a').lastModified, crypto.randomUUIDv7().slice(0, 15),
            crypto.randomUUIDv7(), crypto.getRandomValues(new Uint32Array(2)), crypto.webcrypto.randomUUID(),
            crypto.webcrypto.getRandomValues(new Uint32Array(2)), crypto.pseudoRandomBytes(8),
            process.getBuiltinModule('crypto').getRandomValues(new Uint32Array(2)),
            await promisify(crypto.randomFill)(Buffer.alloc(16), 4, 8), new Event('a').timeStamp,
            crypto.generateKeySync('aes', { length: 128 }).export(), process.pid, process.cpuUsage(),
            process.memoryUsage(), process.resourceUsage()]";
    let (date_time, formatted) = ("2026-01-01T00:00:01", "01/01/2026, 00:00:01");
    let python_clocks = json!([
        "Thu Jan  1 00:00:01 2026",
        "Thu Jan  1 00:00:01 2026",
        1_767_225_601.0,
        1_767_225_601_000_000_000_u64,
        1.0,
        1_000_000_000,
        1000.0
    ]);
    let node_clocks = json!([
        format!("{date_time}Z"),
        format!("{date_time}+00:00[UTC]"),
        "2026-01-01T01:00:01",
        "2026-01-01",
        "00:00:01",
        formatted,
        formatted,
        format!("{date_time}.000Z"),
        1_767_225_601_000_u64,
        "019b76da-abe8-7"
    ]);
    for (framework, expected) in [(Framework::Django, python_clocks), (Framework::Express, node_clocks)] {
        let app = build_app(framework, python, javascript);
        let [first, second] =
            [(); 2].map(|()| run_app(&app, &[build_get_request(), build_get_request()]).unwrap());
        let (actual, expected) = (parse_last_response(&first), expected.as_array().unwrap());
        assert_eq!(&actual.as_array().unwrap()[..expected.len()], expected);
        assert_eq!(first.responses, second.responses);
    }
}

#[test]
fn every_framework_has_pinned_version() {
    for framework in Framework::ALL {
        let (name, version) = list_pinned_packages(framework)[0];
        assert_eq!(name, framework.name());
        assert!(version.split('.').all(|part| part.parse::<u32>().is_ok()), "{version}");
    }
}
