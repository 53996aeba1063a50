//! A bit set of the indices of assets, reports or teams.

use std::ops::{BitAnd, BitOr, Sub};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct IndexBitSet(u64);

impl IndexBitSet {
    /// The upper bound on a case's asset count and report count.
    pub const CAPACITY: usize = 64;
    pub const EMPTY: Self = Self(0);

    pub fn from_index(index: usize) -> Self {
        Self(if index < Self::CAPACITY { 1 << index } else { 0 })
    }

    /// Returns the set of the indices in `0..end`.
    pub fn from_range_to(end: usize) -> Self {
        Self(Self::from_index(end).0.wrapping_sub(1))
    }

    /// Returns the indices of the `items` that satisfy `predicate`.
    pub fn from_predicate<T>(
        items: impl IntoIterator<Item = T>,
        mut predicate: impl FnMut(T) -> bool,
    ) -> Self {
        items.into_iter().enumerate().filter_map(|(index, item)| predicate(item).then_some(index)).collect()
    }

    /// Inserts `members` if `is_present`, and removes them otherwise.
    pub fn set_membership(&mut self, members: Self, is_present: bool) {
        *self = if is_present { *self | members } else { *self - members };
    }

    pub fn contains(self, index: usize) -> bool {
        !(self & Self::from_index(index)).is_empty()
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Returns the elements of `items` whose indices are in the set.
    pub fn select_items<T>(self, items: &[T]) -> impl Iterator<Item = &T> + Clone {
        self.iter().filter_map(|index| items.get(index))
    }

    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let clear_lowest_bit = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        std::iter::successors(Some(self.0), clear_lowest_bit)
            .take_while(|bits| *bits != 0)
            .map(|bits| bits.trailing_zeros() as usize)
    }
}

impl FromIterator<usize> for IndexBitSet {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        indices.into_iter().fold(Self::EMPTY, |set, index| set | Self::from_index(index))
    }
}

impl BitOr for IndexBitSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for IndexBitSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for IndexBitSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
