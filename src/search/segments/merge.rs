//! Decides which segments to merge. Every indexer decides alike, so none is forever overtaken by
//! another that has less to do.

use std::collections::BTreeMap;

/// This many segments of a like size become one.
const FAN_IN: usize = 4;
const SMALLEST_BYTES: usize = 16 * 1024;
/// Segments this large are left apart, which bounds a merge's memory and how long it holds up indexing.
const FULL_BYTES: usize = 16 * 1024 * 1024;

#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub bytes: usize,
    pub documents: usize,
    pub alive: usize,
}

/// The positions, ascending, of the next segments to become one.
pub fn next_merge(sizes: &[Size]) -> Option<Vec<usize>> {
    let mut tiers: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    for (position, size) in sizes.iter().enumerate().filter(|(_, size)| size.bytes < FULL_BYTES) {
        tiers.entry((size.bytes / SMALLEST_BYTES).max(1).ilog(FAN_IN)).or_default().push(position);
    }
    let crowded = tiers.into_values().find_map(|tier| tier.get(..FAN_IN).map(<[usize]>::to_vec));
    // Deleted documents take room and count in the statistics of words.
    crowded.or_else(|| sizes.iter().position(|size| size.alive * 4 < size.documents * 3).map(|position| vec![position]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_of_small_commits_leaves_few_segments_and_rewrites_little() {
        let commit = Size { bytes: 20_000, documents: 10, alive: 10 };
        let (mut sizes, mut rewritten) = (Vec::new(), 0);
        for _ in 0..10_000 {
            sizes.push(commit);
            while let Some(chosen) = next_merge(&sizes) {
                let bytes = chosen.iter().rev().map(|position| sizes.remove(*position).bytes).sum();
                rewritten += bytes;
                sizes.push(Size { bytes, ..commit });
            }
            assert!(sizes.len() < 25);
        }
        assert!(rewritten <= 5 * 10_000 * commit.bytes);
    }

    #[test]
    fn a_segment_with_many_deletions_is_rewritten_alone() {
        let full = |alive| Size { bytes: FULL_BYTES, documents: 100, alive };
        assert_eq!(next_merge(&[full(100), full(75), full(100), full(100)]), None);
        assert_eq!(next_merge(&[full(100), full(74)]), Some(vec![1]));
    }
}
