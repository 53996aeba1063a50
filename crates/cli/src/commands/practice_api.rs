use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use anyhow::Context;
use appsec_gym_audit::{self as audit, PracticeApi, PracticeRequest};
use appsec_gym_core::{Error, MAX_DIFFICULTY, ResetOptions, Split};
use appsec_gym_registry::{Gym, Settings};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query};
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::status::CommandStatus;

/// Twice the highest limit that a service documents, so that a missing limit is observable.
const MAX_BODY_BYTES: usize = 8 << 20;

const USAGE: &str = "\
Send your own JSON body, ?limit= or field, or add ?payload_strategy=NAME&size=N for one of an episode's
payloads: valid, redos, oversized, malformed, burst. Each reply gives its simulated latency under `measured`.
";

#[derive(clap::Args)]
pub struct PracticeApiArgs {
    /// Selects the service, as it does in an episode [default: fresh]
    #[arg(long)]
    seed: Option<u64>,
    /// train, validation or test [default: train]
    #[arg(long)]
    split: Option<Split>,
    /// 1 to 3 [default: 1]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_DIFFICULTY)))]
    difficulty: Option<u8>,
    /// The port on 127.0.0.1; 0 selects a free port
    #[arg(long, default_value_t = 8001)]
    port: u16,
    /// Print the service's flaws
    #[arg(long)]
    answers: bool,
}

pub fn serve_practice_api(args: PracticeApiArgs) -> anyhow::Result<CommandStatus> {
    let PracticeApiArgs { seed, split, difficulty, port, answers } = args;
    let options = ResetOptions { seed, split, difficulty, ..ResetOptions::for_task(audit::NAME) };
    let (_, config) = Gym::new(&Settings::default())?.resolve_options(options)?;
    let api = PracticeApi::new(&config);
    let documentation = format!("{}\n{USAGE}", api.render_documentation());

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let mut banner = format!(
            "Listening on http://{}\nSeed {}. {documentation}",
            listener.local_addr()?,
            config.options.seed
        );
        if answers {
            let flaws = api.describe_flaws();
            banner += &format!("\nFlaws: {}\n{}\n", flaws.len(), flaws.join("\n"));
        }
        // The server keeps running after a reader such as `head` closes standard output.
        let _ = io::stdout().write_all(banner.as_bytes());
        axum::serve(listener, build_router(api, documentation)).await?;
        Ok(CommandStatus::Passed)
    })
}

fn build_router(api: PracticeApi, documentation: String) -> Router {
    let (api, start_time) = (Arc::new(Mutex::new(api)), Instant::now());
    let handle_request = move |method: Method, uri: Uri, Query(query): Query<BTreeMap<_, _>>, body: Bytes| async move {
        let minute = start_time.elapsed().as_secs() / 60;
        let request =
            PracticeRequest { method: method.as_str(), path: uri.path(), query: &query, body: &body, minute };
        build_response(&mut api.lock().unwrap_or_else(PoisonError::into_inner), &request)
    };
    Router::new()
        .route("/", get(documentation))
        .fallback(handle_request)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

fn build_response(api: &mut PracticeApi, request: &PracticeRequest<'_>) -> (StatusCode, Json<Value>) {
    let (status, body) = match api.handle_request(request) {
        Ok(response) => (response.status, response.body),
        Err(Error::Request(error)) => (400, json!({ "detail": error.to_string() })),
        Err(error) => (500, json!({ "detail": error.to_string() })),
    };
    (StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), Json(body))
}
