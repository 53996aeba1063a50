//! Statistics and formatting for the result tables.

use std::cmp::Ordering;
use std::time::Duration;

pub fn print_header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Sorts `samples`, and returns the quantile at `fraction`, or the default value if `samples` is empty.
pub fn compute_quantile<T: PartialOrd + Copy + Default>(samples: &mut [T], fraction: f64) -> T {
    samples.sort_by(|left, right| left.partial_cmp(right).unwrap_or(Ordering::Equal));
    samples.get((samples.len() as f64 * fraction) as usize).copied().unwrap_or_default()
}

pub fn format_milliseconds(duration: Duration) -> String {
    format!("{:.2} ms", duration.as_secs_f64() * 1e3)
}
