//! Writes `tracing` events to standard error.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Formats an event as `warning: message`, like the command's own errors.
struct DiagnosticFormat;

impl<S, N> FormatEvent<S, N> for DiagnosticFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        match *event.metadata().level() {
            Level::ERROR => write!(writer, "error: ")?,
            Level::WARN => write!(writer, "warning: ")?,
            _ => {}
        }
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}

/// Installs the global subscriber for this project's events. Later calls have no effect.
pub fn init_logging() {
    let layer = tracing_subscriber::fmt::layer()
        .event_format(DiagnosticFormat)
        .with_writer(std::io::stderr)
        // By default a failed write is reported with `eprintln!`, which panics on a closed pipe.
        .log_internal_errors(false);
    let filter = Targets::new().with_target("appsec_gym", Level::INFO);
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
}
