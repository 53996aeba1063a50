//! Builds minimal apps whose only handler runs a given code snippet.

use appsec_gym_sandbox::{AppBundle, AppRequest, BatchResult, Framework, run_app};
use serde_json::Value;

const PYTHON_STORE: &str = r#"
import json
from pathlib import Path
rows = json.loads((Path(__file__).resolve().parent.parent / "data" / "seed.json").read_text())
"#;
const FASTAPI_MAIN: &str = r#"
from fastapi import Body, FastAPI, Request
from .handler import handle
app = FastAPI(openapi_url=None)

@app.api_route("/{name}", methods=["GET", "POST"])
def handle_route(name: str, request: Request, q: str = "", body: dict | None = Body(None)):
    return handle({"name": name, "q": q, "who": request.headers.get("x-who"), "body": body})
"#;
const DJANGO_SETTINGS: &str = "SECRET_KEY = 'k'\nALLOWED_HOSTS = ['localhost']\nROOT_URLCONF = 'config.urls'";
const DJANGO_URLS: &str = r#"
import json
from django.http import JsonResponse
from django.urls import path
from app.handler import handle

def handle_route(request, name):
    fields = {"name": name, "q": request.GET.get("q", ""), "who": request.headers.get("x-who")}
    return JsonResponse(handle({**fields, "body": json.loads(request.body or "null")}), safe=False)

urlpatterns = [path("<name>", handle_route)]
"#;
const EXPRESS_APP: &str = r#"
const express = require('express');
const handle = require('./handler');
module.exports = express().use(express.json()).all('/:name', async (req, res) => {
  const seen = { name: req.params.name, q: req.query.q ?? '', who: req.get('x-who') ?? null };
  res.json((await handle({ ...seen, body: req.body ?? null })) ?? null);
});
"#;

/// Returns an app whose handler body is `python` or `javascript`. The body can use `request` and the seed
/// data `rows`, and returns the response's JSON value.
pub fn build_app(framework: Framework, python: &str, javascript: &str) -> AppBundle {
    let python =
        format!("from .store import rows\ndef handle(request):\n    {}\n", python.replace('\n', "\n    "));
    let javascript = format!(
        "const rows = require('../data/seed.json');\nmodule.exports = async (request) => {{ {javascript} }};"
    );
    let mut sources = vec![("app/store.py", PYTHON_STORE), ("app/handler.py", &python)];
    match framework {
        Framework::FastApi => sources.push(("app/main.py", FASTAPI_MAIN)),
        Framework::Django => {
            sources.extend([("config/settings.py", DJANGO_SETTINGS), ("config/urls.py", DJANGO_URLS)])
        }
        Framework::Express => sources = vec![("src/app.js", EXPRESS_APP), ("src/handler.js", &javascript)],
    }
    let sources = sources.into_iter().map(|(path, source)| (path.into(), source.into())).collect();
    AppBundle { framework, sources, seed: "[\"seeded\"]".into() }
}

/// Returns an app that appends a row on each request and responds with the row count.
pub fn build_counter_app(framework: Framework) -> AppBundle {
    build_app(framework, "rows.append(1)\nreturn len(rows)", "return rows.push(1)")
}

pub fn build_get_request() -> AppRequest {
    AppRequest::new("GET", "/x")
}

/// Sends one request to a new app with the given handler body.
pub fn run_handler(framework: Framework, python: &str, javascript: &str) -> BatchResult {
    run_app(&build_app(framework, python, javascript), &[build_get_request()]).unwrap()
}

/// Returns the JSON body of the last response. Asserts that its status is 200 and that the app did not fail.
pub fn parse_last_response(result: &BatchResult) -> Value {
    assert_eq!(
        (&result.failure, result.responses.last().map(|response| response.status)),
        (&None, Some(200)),
        "{result:?}"
    );
    serde_json::from_str(&result.responses.last().unwrap().body).unwrap()
}
