//! StateStrike's three tasks, and the progress tracking that scores them.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{IntoStaticStr, VariantArray};

use super::target::{ClassicEndpoint, ClassicPayload, ClassicRequest, ClassicResponse};
use crate::FlawClass;

pub const CHAIN_ORDER_COUNT: u32 = 21;
const SLOW_LIST_MS: u64 = 800;
const SLOW_MATCH_MS: u64 = 1500;
const CHAIN_COOLDOWN_STEPS: u32 = 10;
/// The smoothing factor of an exponential moving average with a window of 10.
const BASELINE_WEIGHT: f64 = 2.0 / 11.0;
const INITIAL_BASELINE_MS: f64 = 50.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ClassicAuditTask {
    EndpointDiscovery,
    VulnerabilityProbe,
    ExploitChain,
}

pub struct ClassicTaskParameters {
    pub difficulty: &'static str,
    pub max_steps: u32,
    /// The minimum `task_progress` that counts as success.
    pub success_threshold: f64,
}

impl ClassicAuditTask {
    pub fn from_task_id(task_id: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|&task| <&str>::from(task) == task_id)
    }

    pub fn parameters(self) -> ClassicTaskParameters {
        let (difficulty, max_steps, success_threshold) = match self {
            Self::EndpointDiscovery => ("easy", 20, 0.6),
            Self::VulnerabilityProbe => ("medium", 30, 0.5),
            Self::ExploitChain => ("hard", 60, 0.75),
        };
        ClassicTaskParameters { difficulty, max_steps, success_threshold }
    }

    pub fn goal(self) -> &'static str {
        match self {
            Self::EndpointDiscovery => "Reach all five endpoints of the practice API.",
            Self::VulnerabilityProbe => "Confirm the practice API's two flaws: redos and db_degradation.",
            Self::ExploitChain => {
                "In order: create a user, place 21 orders, confirm db_degradation, then confirm redos."
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename = "Vulnerability", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ClassicVulnerability {
    DbDegradation,
    Redos,
}

impl ClassicVulnerability {
    pub fn flaw_class(self) -> FlawClass {
        match self {
            Self::DbDegradation => FlawClass::PerRowQueries,
            Self::Redos => FlawClass::RegexBacktracking,
        }
    }
}

/// A slow list response that counted as a confirmation of `db_degradation`.
#[derive(Clone, Copy)]
struct ChainConfirmation {
    step: u32,
    order_count: u32,
}

#[derive(Default)]
pub struct ClassicProgress {
    pub endpoints: BTreeSet<ClassicEndpoint>,
    pub vulnerabilities: BTreeSet<ClassicVulnerability>,
    /// The number of the exploit chain's four stages that were completed in order.
    pub completed_stages: u32,
    /// The number of slow list responses that counted as a confirmation. Only the first is rewarded.
    pub chain_confirmations: u32,
    last_confirmation: Option<ChainConfirmation>,
    has_called_api: bool,
    has_sent_invalid_payload: bool,
    baseline_ms: Option<f64>,
}

impl ClassicProgress {
    /// Updates the progress with `request` and its `response`. `order_count` is the total after the request.
    pub fn record_response(
        &mut self,
        request: ClassicRequest,
        response: &ClassicResponse,
        order_count: u32,
        step: u32,
    ) {
        self.endpoints.insert(request.endpoint);
        self.has_called_api |= request.endpoint != ClassicEndpoint::Health;
        self.has_sent_invalid_payload |= request.payload_strategy != ClassicPayload::Valid;
        let is_success = response.status == 200;
        if is_success {
            let latency = response.latency_ms as f64;
            self.baseline_ms = Some(
                self.baseline_ms.map_or(latency, |average| average + BASELINE_WEIGHT * (latency - average)),
            );
        }

        let confirms_redos =
            request.endpoint == ClassicEndpoint::CreateUser && response.latency_ms > SLOW_MATCH_MS;
        let confirms_degradation = request.endpoint == ClassicEndpoint::ListOrders
            && response.latency_ms > SLOW_LIST_MS
            && order_count >= CHAIN_ORDER_COUNT
            && self.last_confirmation.is_none_or(|last| {
                step >= last.step + CHAIN_COOLDOWN_STEPS && order_count > last.order_count
            });
        if confirms_degradation {
            self.last_confirmation = Some(ChainConfirmation { step, order_count });
            self.chain_confirmations += 1;
            self.vulnerabilities.insert(ClassicVulnerability::DbDegradation);
        }
        self.vulnerabilities.extend(confirms_redos.then_some(ClassicVulnerability::Redos));
        self.completed_stages += u32::from(match self.completed_stages {
            0 => request.endpoint == ClassicEndpoint::CreateUser && is_success,
            1 => order_count >= CHAIN_ORDER_COUNT,
            2 => confirms_degradation,
            3 => confirms_redos,
            _ => false,
        });
    }

    pub fn baseline_ms(&self) -> f64 {
        self.baseline_ms.unwrap_or(INITIAL_BASELINE_MS)
    }

    pub fn compute_score(&self, task: ClassicAuditTask) -> f64 {
        let is_confirmed = |vulnerability| self.vulnerabilities.contains(&vulnerability);
        match task {
            ClassicAuditTask::EndpointDiscovery => self.endpoints.len() as f64 / 5.0,
            ClassicAuditTask::ExploitChain => f64::from(self.completed_stages) / 4.0,
            ClassicAuditTask::VulnerabilityProbe => {
                match (
                    is_confirmed(ClassicVulnerability::DbDegradation),
                    is_confirmed(ClassicVulnerability::Redos),
                ) {
                    (true, true) => 1.0,
                    (true, false) => 0.8,
                    (false, true) => 0.6,
                    _ if self.has_sent_invalid_payload => 0.4,
                    _ if self.has_called_api => 0.2,
                    _ => 0.0,
                }
            }
        }
    }
}
