//! Small draws that cannot fail.

use rand::RngExt;

use appsec_gym_core::Rng;

pub(crate) trait Chance {
    fn pick<T: Clone, const N: usize>(&mut self, choices: &[T; N]) -> T;
    fn one_in(&mut self, odds: u32) -> bool;
}

impl Chance for Rng {
    #[expect(clippy::indexing_slicing, reason = "the index is drawn below the array's length")]
    fn pick<T: Clone, const N: usize>(&mut self, choices: &[T; N]) -> T {
        const { assert!(N > 0) };
        choices[self.random_range(0..N)].clone()
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.random_ratio(1, odds)
    }
}
