//! The sandbox's input: apps and requests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The path of the file that holds [`AppBundle::seed`], relative to the project root.
pub const SEED_PATH: &str = "data/seed.json";

/// A web framework, which determines an app's entry point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    /// `app/main.py` exports `app`.
    FastApi,
    /// `src/app.js` sets `module.exports = app`.
    Express,
    /// `config/settings.py` sets `ROOT_URLCONF`, and the project is called through WSGI.
    Django,
}

impl Framework {
    pub const ALL: [Self; 3] = [Self::FastApi, Self::Express, Self::Django];

    pub fn name(self) -> &'static str {
        match self {
            Self::FastApi => "fastapi",
            Self::Express => "express",
            Self::Django => "django",
        }
    }
}

/// An app's source files and seed data, in memory.
#[derive(Clone, Debug, Serialize)]
pub struct AppBundle {
    pub framework: Framework,
    /// File contents keyed by path relative to the project root, with `/` separators.
    pub sources: BTreeMap<String, String>,
    /// JSON text, which the app reads from [`SEED_PATH`]. It overrides that path in `sources`.
    pub seed: String,
}

/// One HTTP request. The sandbox adds the `host` and `content-length` headers, and the `content-type` of a
/// body defaults to `application/json`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AppRequest {
    pub method: String,
    /// Path and query, such as `/invoices?status=open`.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl AppRequest {
    pub fn new(method: impl Into<String>, target: impl Into<String>) -> Self {
        Self { method: method.into(), target: target.into(), ..Self::default() }
    }

    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn with_json(mut self, body: &serde_json::Value) -> Self {
        self.body = body.to_string();
        self
    }
}
