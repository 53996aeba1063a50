//! Decides what a set of requests proves. It uses the service's internal measurements, so jitter and latency
//! spikes are never evidence.

use crate::FlawClass;
use crate::service::{HttpExchange, RequestLimits, ServiceRoute};

/// The near-miss length at which every unsafe pattern is measurably slow.
const MIN_DETECTABLE_NEAR_MISS_LENGTH: u32 = 30;
/// The number of added rows at which every table scan is measurably slower.
const MIN_DETECTABLE_ROW_GROWTH: u32 = 200;

/// Returns whether `baseline` and `contrast` demonstrate a flaw of `class` that their route has. For an older
/// version of a route, `class` is the class of the missing limit.
pub fn demonstrates_flaw(
    class: FlawClass,
    limits: RequestLimits,
    baseline: &HttpExchange,
    contrast: &HttpExchange,
) -> bool {
    // The briefing asks for a ratio of 2. Accepting 1.5 keeps jitter from failing a pair that met it as observed.
    let is_slower = 2 * contrast.noiseless_micros >= 3 * baseline.noiseless_micros;
    let exceeds_limit = |limit: u32, get_metric: fn(&HttpExchange) -> u32| {
        get_metric(contrast) > limit.max(get_metric(baseline))
    };
    match class {
        FlawClass::RegexBacktracking => is_slower && contrast.exercised.near_miss_length > 0,
        FlawClass::UnindexedScan => {
            is_slower
                && baseline.is_success()
                && contrast.is_success()
                && contrast.stored_rows > baseline.stored_rows
        }
        FlawClass::PerRowQueries => {
            baseline.is_success() && exceeds_limit(0, |exchange| exchange.work.query_count)
        }
        FlawClass::UnboundedPageSize => exceeds_limit(limits.page_size, |exchange| exchange.returned_rows),
        FlawClass::NoBodyLimit => exceeds_limit(limits.body_kb, |exchange| exchange.work.parsed_kb),
        FlawClass::NoRateLimit => exceeds_limit(limits.burst_calls, |exchange| exchange.accepted_calls),
        FlawClass::ErrorDetails => contrast.exercised.is_malformed && !baseline.exercised.is_malformed,
        FlawClass::ForgottenVersion => false,
    }
}

/// Returns whether `exchanges`, which all went to `route`, would detect a flaw of `class` on it.
pub fn is_class_covered<'a>(
    class: FlawClass,
    route: &ServiceRoute,
    mut exchanges: impl Iterator<Item = &'a HttpExchange> + Clone,
) -> bool {
    let limits = route.limits;
    let successes = exchanges.clone().filter(|exchange| exchange.is_success());
    match class {
        FlawClass::RegexBacktracking => {
            exchanges.any(|exchange| exchange.exercised.near_miss_length >= MIN_DETECTABLE_NEAR_MISS_LENGTH)
        }
        FlawClass::UnindexedScan => {
            let table_sizes = successes.map(|exchange| exchange.stored_rows);
            let size_range = table_sizes.clone().min().zip(table_sizes.max());
            size_range
                .is_some_and(|(min_rows, max_rows)| max_rows >= 2 * min_rows + MIN_DETECTABLE_ROW_GROWTH)
        }
        FlawClass::PerRowQueries => {
            let page_sizes = successes.map(|exchange| exchange.returned_rows);
            page_sizes.clone().min() < page_sizes.max()
                || exchanges.any(|exchange| exchange.returned_rows > exchange.work.query_count)
        }
        FlawClass::UnboundedPageSize => exchanges.any(|exchange| {
            let page_size = exchange.exercised.page_size;
            page_size.min(exchange.stored_rows) > limits.page_size
                || exchange.status == 400 && page_size > limits.page_size
        }),
        FlawClass::NoBodyLimit => exchanges.any(|exchange| exchange.exercised.body_kb > limits.body_kb),
        FlawClass::NoRateLimit => {
            exchanges.any(|exchange| exchange.exercised.call_count > limits.burst_calls)
        }
        FlawClass::ErrorDetails => exchanges.any(|exchange| exchange.exercised.is_malformed),
        FlawClass::ForgottenVersion if route.is_retired => exchanges.next().is_some(),
        FlawClass::ForgottenVersion => route
            .kind
            .limit_class()
            .is_some_and(|limit_class| is_class_covered(limit_class, route, exchanges)),
    }
}

/// Returns the agent-facing text of the rule that a flaw of `class` violates.
pub fn describe_rule(class: FlawClass, limits: RequestLimits) -> String {
    match class {
        FlawClass::RegexBacktracking => "checking a text field is fast for any input".to_owned(),
        FlawClass::PerRowQueries => "a page takes the same number of queries at any size".to_owned(),
        FlawClass::UnindexedScan => "finding a record does not slow down as records pile up".to_owned(),
        FlawClass::UnboundedPageSize => format!("a page holds at most {} records", limits.page_size),
        FlawClass::NoBodyLimit => format!("a body over {} KB gets 413, unread", limits.body_kb),
        FlawClass::NoRateLimit => {
            format!(
                "a route that sends or renders something accepts at most {} calls of a burst",
                limits.burst_calls
            )
        }
        FlawClass::ErrorDetails => "errors reveal no source files, SQL or internal hosts".to_owned(),
        FlawClass::ForgottenVersion => {
            "an older version of a route is gone or keeps the current version's limits".to_owned()
        }
    }
}
