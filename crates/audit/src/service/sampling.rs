//! Random draws that generation and flaw injection share.

use appsec_gym_core::Rng;
use rand::RngExt;

/// Returns an element of `items`, chosen uniformly.
pub fn choose_element<T: Copy, const N: usize>(items: &[T; N], rng: &mut Rng) -> T {
    const { assert!(N > 0) };
    #[expect(clippy::indexing_slicing, reason = "the index is drawn below the array's length")]
    items[rng.random_range(0..N)]
}

/// Returns the base latency of a fast route, in microseconds.
pub fn sample_fast_base_micros(rng: &mut Rng) -> u64 {
    rng.random_range(25_000..36_000)
}
