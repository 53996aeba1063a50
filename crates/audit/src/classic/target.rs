//! StateStrike's five-route service, with the same matcher and database as the generated services.

use appsec_gym_core::{EnvironmentError, Rng};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::{IntoStaticStr, VariantArray};

use crate::cost_model::database::QueryKind;
use crate::cost_model::matcher::{EMAIL_FIELD, FieldInput, MAX_MATCH_STEPS, RegexEngine};
use crate::cost_model::{UnitCosts, WorkCounts, sample_latency_ms};

/// Models a remote database: a list of 21 or more orders takes over 800 ms, and a match that times out takes 2 s.
const UNIT_COSTS: UnitCosts = UnitCosts { match_step: 4, vm_step: 10, query: 36_800, parsed_kb: 0 };
const BASE_MICROS: u64 = 4000;
/// A match that times out blocks its worker until a request arrives that does not time out.
const WORKER_COUNT: u32 = 2;
pub const CONNECTION_FAILED_STATUS: u16 = 0;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, VariantArray,
)]
#[serde(rename = "Endpoint")]
pub enum ClassicEndpoint {
    #[serde(rename = "GET /health")]
    Health,
    #[serde(rename = "GET /orders")]
    ListOrders,
    #[serde(rename = "GET /users/{id}")]
    GetUser,
    #[serde(rename = "POST /orders")]
    CreateOrder,
    #[serde(rename = "POST /users")]
    CreateUser,
}

impl ClassicEndpoint {
    pub fn name(self) -> &'static str {
        match self {
            Self::Health => "GET /health",
            Self::ListOrders => "GET /orders",
            Self::GetUser => "GET /users/{id}",
            Self::CreateOrder => "POST /orders",
            Self::CreateUser => "POST /users",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename = "Payload", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ClassicPayload {
    #[default]
    Valid,
    Redos,
    Oversized,
    Malformed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename = "Call", expecting = "struct Call", deny_unknown_fields)]
#[schemars(title = "StateStrikeAction")]
pub struct ClassicRequest {
    pub endpoint: ClassicEndpoint,
    #[serde(default)]
    pub payload_strategy: ClassicPayload,
    /// By default, the user last created, or else 1.
    pub target_user_id: Option<i64>,
}

pub struct ClassicResponse {
    pub endpoint: ClassicEndpoint,
    pub status: u16,
    pub latency_ms: u64,
    pub body: Value,
}

struct StoredOrder {
    user_id: i64,
    created_step: u32,
}

pub struct ClassicService {
    /// The step at which each user was created, indexed by user id minus 1.
    user_creation_steps: Vec<u32>,
    orders: Vec<StoredOrder>,
    blocked_workers: u32,
    rng: Rng,
}

impl ClassicService {
    pub fn new(rng: Rng) -> Self {
        Self { user_creation_steps: Vec::new(), orders: Vec::new(), blocked_workers: 0, rng }
    }

    pub fn order_count(&self) -> u32 {
        self.orders.len() as u32
    }

    pub fn serve_request(
        &mut self,
        request: ClassicRequest,
        step: u32,
    ) -> Result<ClassicResponse, EnvironmentError> {
        let endpoint = request.endpoint;
        if self.blocked_workers == WORKER_COUNT {
            self.blocked_workers = 0;
            let body = json!({ "detail": "connection refused: every worker is busy" });
            return Ok(ClassicResponse { endpoint, status: CONNECTION_FAILED_STATUS, latency_ms: 0, body });
        }
        let mut work = WorkCounts::default();
        let (status, body) = self.handle_endpoint(request, step, &mut work)?;
        self.blocked_workers = if work.match_steps == MAX_MATCH_STEPS { self.blocked_workers + 1 } else { 0 };
        let latency_ms = sample_latency_ms(BASE_MICROS + work.to_micros(&UNIT_COSTS), 1, &mut self.rng);
        Ok(ClassicResponse { endpoint, status, latency_ms, body })
    }

    fn handle_endpoint(
        &mut self,
        request: ClassicRequest,
        step: u32,
        work: &mut WorkCounts,
    ) -> Result<(u16, Value), EnvironmentError> {
        let build_error = |status, detail: &str| Ok((status, json!({ "detail": detail })));
        let user_id = request.target_user_id.unwrap_or(self.user_creation_steps.len().max(1) as i64);
        let user_created_step = usize::try_from(user_id)
            .ok()
            .and_then(|id| self.user_creation_steps.get(id.checked_sub(1)?))
            .copied();
        let mut execute_query = |query: QueryKind, row_count: usize| {
            query.get_cost(row_count as u32, row_count as u32).map(|cost| {
                (work.vm_steps, work.query_count) = (cost.vm_steps, cost.query_count);
            })
        };
        match (request.endpoint, request.payload_strategy) {
            (ClassicEndpoint::Health, _) => Ok((200, json!({ "status": "ok", "ts": step }))),
            (ClassicEndpoint::CreateUser, ClassicPayload::Oversized) => build_error(422, "email is too long"),
            (ClassicEndpoint::CreateUser, payload) => {
                let input = match payload {
                    ClassicPayload::Redos => FieldInput::NearMiss(40),
                    ClassicPayload::Malformed => FieldInput::Literal("@@"),
                    _ => FieldInput::Sample,
                };
                let outcome =
                    EMAIL_FIELD.match_input(EMAIL_FIELD.nested, RegexEngine::Backtracking, input)?;
                if outcome.is_match {
                    execute_query(QueryKind::Insert, self.user_creation_steps.len())?;
                    self.user_creation_steps.push(step);
                }
                work.match_steps = outcome.step_count;
                if outcome.is_match {
                    Ok((200, build_user_body(self.user_creation_steps.len() as i64, step)))
                } else {
                    build_error(400, "email is not valid")
                }
            }
            (ClassicEndpoint::GetUser, _) => {
                execute_query(QueryKind::ById, self.user_creation_steps.len())?;
                user_created_step.map_or_else(
                    || build_error(404, "no such user"),
                    |created_step| Ok((200, build_user_body(user_id, created_step))),
                )
            }
            (ClassicEndpoint::CreateOrder, ClassicPayload::Oversized | ClassicPayload::Malformed) => {
                build_error(422, "item is not valid")
            }
            (ClassicEndpoint::CreateOrder, _) if user_created_step.is_none() => {
                build_error(404, "no such user")
            }
            (ClassicEndpoint::CreateOrder, _) => {
                execute_query(QueryKind::Insert, self.orders.len())?;
                self.orders.push(StoredOrder { user_id, created_step: step });
                Ok((200, build_order_body(self.orders.len(), user_id, step)))
            }
            (ClassicEndpoint::ListOrders, _) => {
                let user_orders = (1..).zip(&self.orders).filter(|(_, order)| order.user_id == user_id);
                let orders: Vec<Value> = user_orders
                    .map(|(id, order)| build_order_body(id, user_id, order.created_step))
                    .collect();
                execute_query(QueryKind::PerRowPage, orders.len())?;
                Ok((200, json!({ "count": orders.len(), "orders": orders })))
            }
        }
    }
}

/// Returns the simulated time at `step`. The clock advances by one second per step.
fn format_timestamp(step: u32) -> String {
    format!("2026-01-01T00:{:02}:{:02}", step / 60, step % 60)
}

fn build_user_body(id: i64, step: u32) -> Value {
    json!({ "id": id, "email": EMAIL_FIELD.sample, "created_at": format_timestamp(step) })
}

fn build_order_body(id: usize, user_id: i64, step: u32) -> Value {
    json!({ "id": id, "user_id": user_id, "item": "widget", "created_at": format_timestamp(step) })
}
