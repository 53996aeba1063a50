//! The Prometheus metrics that `/metrics` serves.

use std::collections::HashMap;
use std::sync::Arc;

use appsec_gym_registry::Gym;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
    exponential_buckets,
};
use strum::VariantArray;

use crate::api_error::ErrorCode;

/// One environment's counters.
pub(crate) struct EnvironmentCounters {
    pub started: IntCounter,
    pub ended: IntCounter,
    pub abandoned: IntCounter,
    pub steps: IntCounter,
}

pub(crate) struct ServerMetrics {
    registry: Registry,
    environments: HashMap<&'static str, Arc<EnvironmentCounters>>,
    errors: IntCounterVec,
    sessions: IntGauge,
    pub jobs_queued: IntGauge,
    pub jobs_running: IntGauge,
    pub job_seconds: Histogram,
    pub record_failures: IntCounter,
}

impl ServerMetrics {
    pub fn new(gym: &Gym) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("appsec_gym".to_owned()), None)?;
        let register_gauge = |name, help| register_collector(&registry, IntGauge::new(name, help));
        let register_counters = |name, help, label| {
            register_collector(&registry, IntCounterVec::new(Opts::new(name, help), &[label]))
        };
        let started = register_counters("episodes_started_total", "Resets.", "environment")?;
        let ended =
            register_counters("episodes_ended_total", "Episodes that ended with a score.", "environment")?;
        let abandoned =
            register_counters("episodes_abandoned_total", "Episodes left unfinished.", "environment")?;
        let steps = register_counters("steps_total", "Actions that were executed.", "environment")?;
        let environments = gym.environments().iter().map(|environment| {
            let [started, ended, abandoned, steps] = [&started, &ended, &abandoned, &steps]
                .map(|counters| counters.with_label_values(&[environment.name()]));
            (environment.name(), EnvironmentCounters { started, ended, abandoned, steps }.into())
        });
        let job_seconds = HistogramOpts::new("grading_seconds", "Time that a job held a worker thread.")
            .buckets(exponential_buckets(0.001, 4.0, 8)?);
        let metrics = Self {
            environments: environments.collect(),
            errors: register_counters("errors_total", "Requests that received an error response.", "code")?,
            sessions: register_gauge("sessions", "Open sessions.")?,
            jobs_queued: register_gauge("gradings_queued", "Jobs that wait for a worker thread.")?,
            jobs_running: register_gauge("gradings_running", "Jobs on a worker thread.")?,
            job_seconds: register_collector(&registry, Histogram::with_opts(job_seconds))?,
            record_failures: register_collector(
                &registry,
                IntCounter::new("record_failures_total", "Episodes that --record could not store."),
            )?,
            registry,
        };
        // Each series starts at zero, so that Prometheus's `rate` includes its first error.
        ErrorCode::VARIANTS.iter().for_each(|&code| metrics.get_error_counter(code).reset());
        Ok(metrics)
    }

    pub fn get_environment_counters(&self, environment_name: &str) -> Option<Arc<EnvironmentCounters>> {
        self.environments.get(environment_name).cloned()
    }

    pub fn count_error(&self, code: ErrorCode) {
        self.get_error_counter(code).inc();
    }

    fn get_error_counter(&self, code: ErrorCode) -> IntCounter {
        self.errors.with_label_values(&[<&str>::from(code)])
    }

    pub fn render_text(&self, session_count: usize) -> prometheus::Result<String> {
        self.sessions.set(session_count as i64);
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

fn register_collector<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}

/// Increments a gauge on creation, and decrements it on drop.
pub(crate) struct GaugeGuard(IntGauge);

impl GaugeGuard {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}
