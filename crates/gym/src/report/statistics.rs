//! Means with 95% intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

const Z_95: f64 = 1.959_964;
/// A smaller spread is invisible at three decimal digits, so Student's interval would appear to have zero width.
const MIN_VISIBLE_SPREAD: f64 = 5e-4;

pub type Interval = [f64; 2];

pub fn compute_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

pub fn compute_median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len().checked_sub(1)? / 2)?.midpoint(*values.get(values.len() / 2)?))
}

/// Returns Student's interval for the mean of all values in `clusters`, clamped to `[lowest, highest]`. Values within
/// a cluster may be correlated. Returns `None` for fewer than two clusters.
pub fn compute_mean_interval(clusters: &[Vec<f64>], [lowest, highest]: Interval) -> Option<Interval> {
    let values = || clusters.iter().flatten().copied();
    let (cluster_count, center) = (clusters.len() as f64, compute_mean(values())?);
    let quantile = StudentsT::new(0.0, 1.0, cluster_count - 1.0).ok()?.inverse_cdf(0.975);
    let residuals = || clusters.iter().map(|cluster| cluster.iter().map(|value| value - center).sum::<f64>());
    if residuals().all(|residual| residual.abs() < MIN_VISIBLE_SPREAD) {
        // A sample without variance only bounds the fraction of the population that has other values.
        let [_, unseen] = compute_rate_interval(0.0, clusters.len());
        return Some([lowest, highest].map(|bound| center + unseen * (bound - center)));
    }
    let sum_of_squares: f64 = residuals().map(|residual| residual.powi(2)).sum();
    let margin =
        quantile * (sum_of_squares * cluster_count / (cluster_count - 1.0)).sqrt() / values().count() as f64;
    Some([(center - margin).max(lowest), (center + margin).min(highest)])
}

/// Returns Wilson's interval for `rate`, which has nonzero width at 0 and 1.
pub fn compute_rate_interval(rate: f64, count: usize) -> Interval {
    let (count, z_squared) = (count as f64, Z_95 * Z_95);
    let margin = Z_95 * (rate * (1.0 - rate) / count + z_squared / (4.0 * count * count)).sqrt();
    let bound = |side| (rate + z_squared / (2.0 * count) + side) / (1.0 + z_squared / count);
    // Rounding could leave a rate of 0 or 1 just outside its own interval.
    [bound(-margin).min(rate).max(0.0), bound(margin).max(rate).min(1.0)]
}

/// Returns Bonett and Price's interval for a paired difference of rates. It adds one discordant pair in each
/// direction, so that a few concordant pairs do not give zero width.
/// Each of `clusters` counts as one pair.
pub fn compute_paired_rate_interval(clusters: &[Vec<f64>]) -> Interval {
    let differences = || clusters.iter().flatten();
    let weight = clusters.len() as f64 / differences().count().max(1) as f64;
    let count = clusters.len() as f64 + 2.0;
    let center = weight * differences().sum::<f64>() / count;
    let mean_square =
        (weight * differences().map(|difference| difference.powi(2)).sum::<f64>() + 2.0) / count;
    let margin = Z_95 * ((mean_square - center.powi(2)) / count).sqrt();
    [(center - margin).max(-1.0), (center + margin).min(1.0)]
}

/// Returns the probability that `k` of `attempts`, sampled without replacement, include a success.
pub fn estimate_pass_at_k(k: usize, attempts: usize, successes: usize) -> f64 {
    let failures = attempts - successes;
    1.0 - (0..k)
        .map(|drawn| failures.saturating_sub(drawn) as f64 / (attempts - drawn) as f64)
        .product::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_singletons(values: &[f64]) -> Vec<Vec<f64>> {
        values.iter().map(|&value| vec![value]).collect()
    }

    fn format_bounds(interval: Interval) -> [String; 2] {
        interval.map(|bound| format!("{bound:.3}"))
    }

    #[test]
    fn intervals_match_textbook_values() {
        assert_eq!(format_bounds(compute_rate_interval(0.0, 10)), ["0.000", "0.278"]);
        assert_eq!(format_bounds(compute_rate_interval(0.5, 100)), ["0.404", "0.596"]);
        assert_eq!(
            format_bounds(
                compute_mean_interval(&to_singletons(&[1.0, 2.0, 3.0, 4.0, 5.0]), [0.0, 9.0]).unwrap()
            ),
            ["1.037", "4.963"]
        );
        assert_eq!(
            format_bounds(compute_paired_rate_interval(&to_singletons(&[0.0; 8]))),
            ["-0.277", "0.277"]
        );
        assert_eq!(
            format_bounds(compute_mean_interval(&to_singletons(&[1.0; 10]), [0.0, 1.0]).unwrap()),
            ["0.722", "1.000"]
        );
        assert_eq!(compute_mean_interval(&to_singletons(&[1.0]), [0.0, 1.0]), None);
    }

    #[test]
    fn identical_values_in_cluster_count_once() {
        let values = [0.0, 1.0, 1.0, 0.5, 1.0, 0.0, 1.0];
        let twins = values.map(|value| vec![value; 2]);
        let singletons = to_singletons(&values);
        assert_eq!(
            compute_mean_interval(&twins, [0.0, 2.0]).map(format_bounds),
            compute_mean_interval(&singletons, [0.0, 2.0]).map(format_bounds)
        );
        assert_eq!(compute_paired_rate_interval(&twins), compute_paired_rate_interval(&singletons));
    }

    #[test]
    fn rate_interval_contains_rate() {
        for count in 1..1000 {
            assert_eq!(
                [compute_rate_interval(0.0, count)[0], compute_rate_interval(1.0, count)[1]],
                [0.0, 1.0],
                "{count}"
            );
        }
    }

    #[test]
    fn mean_interval_ignores_rounding_error() {
        let format_interval = |values: &[f64]| {
            format_bounds(compute_mean_interval(&to_singletons(values), [0.0, 1.0]).unwrap())
        };
        assert_eq!(format_interval(&[0.3, 0.1 + 0.2, 0.3]), format_interval(&[0.3; 3]));
        assert_eq!(format_interval(&[0.0, 0.0001, 0.0]), ["0.000", "0.562"]);
    }

    #[test]
    fn pass_at_k_samples_without_replacement() {
        assert_eq!([1, 2, 4].map(|k| estimate_pass_at_k(k, 4, 1)), [0.25, 0.5, 1.0]);
        assert_eq!(estimate_pass_at_k(4, 4, 0), 0.0);
    }

    #[test]
    fn median_of_even_count_is_midpoint() {
        assert_eq!(compute_median(vec![4.0, 1.0, 2.0, 9.0]), Some(3.0));
    }
}
