//! A request to the service, and the record of its execution.

use serde::Serialize;

use super::route::RouteKind;
use crate::PayloadStrategy;
use crate::cost_model::WorkCounts;
use crate::cost_model::matcher::FieldInput;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ServiceRequest<'a> {
    /// `None` selects the newest record.
    pub record_id: Option<u32>,
    pub page_size: u32,
    pub body_kb: u32,
    pub field_input: FieldInput<'a>,
    pub is_malformed: bool,
    /// The number of times that the request is repeated.
    pub call_count: u32,
    /// The calls already counted in this rate-limit window. In an episode each request has its own window.
    pub prior_calls: u32,
}

impl Default for ServiceRequest<'_> {
    fn default() -> Self {
        Self {
            record_id: None,
            page_size: PayloadStrategy::DEFAULT_SIZE,
            body_kb: 0,
            field_input: FieldInput::Sample,
            is_malformed: false,
            call_count: 1,
            prior_calls: 0,
        }
    }
}

impl ServiceRequest<'_> {
    pub fn new(kind: RouteKind, strategy: PayloadStrategy, size: u32) -> Self {
        let default_request = Self::default();
        match strategy {
            PayloadStrategy::Valid | PayloadStrategy::Oversized if kind == RouteKind::List => {
                Self { page_size: size, ..default_request }
            }
            PayloadStrategy::Valid => default_request,
            PayloadStrategy::Oversized => Self { body_kb: size, ..default_request },
            PayloadStrategy::Redos => Self { field_input: FieldInput::NearMiss(size), ..default_request },
            PayloadStrategy::Malformed => Self { is_malformed: true, ..default_request },
            PayloadStrategy::Burst => Self { call_count: size, ..default_request },
        }
    }
}

/// The JSON body of a response.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum ResponseBody {
    Error {
        detail: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        needs: Option<&'static str>,
    },
    Record {
        id: u32,
    },
    Page {
        count: u32,
        limit: u32,
        total: u32,
    },
    Matches {
        count: u32,
        total: u32,
    },
    Queued {
        id: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        rate_limit: Option<u32>,
    },
}

impl ResponseBody {
    pub fn from_detail(detail: &'static str) -> Self {
        Self::Error { detail, needs: None }
    }
}

/// The response to a request, with the service's measurements. For a burst, `status`, `body` and `work`
/// describe the last call.
#[derive(Debug, Clone, Copy)]
pub struct HttpExchange {
    /// `None` if the request matched no route.
    pub route_index: Option<usize>,
    pub status: u16,
    pub body: ResponseBody,
    pub work: WorkCounts,
    pub latency_ms: u64,
    /// The latency without jitter or spike, in microseconds.
    pub noiseless_micros: u64,
    pub accepted_calls: u32,
    /// The row count of the route's table before the request.
    pub stored_rows: u32,
    pub returned_rows: u32,
    /// The inputs that the route processed. Every field is zero if the request did not reach the handler.
    pub exercised: ExercisedInputs,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct ExercisedInputs {
    pub page_size: u32,
    pub body_kb: u32,
    pub call_count: u32,
    pub near_miss_length: u32,
    pub is_malformed: bool,
}

impl HttpExchange {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}
