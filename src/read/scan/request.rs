//! What a scan is asked for.

use datafusion::logical_expr::Expr;

use crate::model::digest128;

/// One of several parts of a table, for a worker or an endpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub index: usize,
    pub count: usize,
    /// For workers: a number for each that stays the same whichever others there are.
    pub workers: Vec<u64>,
}

impl Share {
    pub const ALL: Self = Self::in_turn(0, 1);

    /// The parts take the runs of rows in turn.
    pub const fn in_turn(index: usize, count: usize) -> Self {
        Self { index, count, workers: Vec::new() }
    }

    /// Whether it has this run of this fragment's rows. Of workers, the one that draws the highest lot for it has
    /// (rendezvous hashing), so one that comes or goes moves only its own share.
    pub fn has(&self, fragment: u64, run: u32) -> bool {
        let lot = |worker: &usize| digest128([self.workers[*worker], fragment, run.into()].map(u64::to_le_bytes));
        let winner = (0..self.workers.len()).max_by_key(lot);
        winner.unwrap_or((fragment as usize + run as usize) % self.count) == self.index
    }
}

/// What a scan is asked for. With its snapshot, this is all that another replica needs to run it.
#[derive(Clone, Debug)]
pub struct Scan {
    /// Positions in [`Layout::with_row_ids`].
    pub columns: Vec<usize>,
    pub filters: Vec<Expr>,
    pub limit: Option<usize>,
    pub use_indexes: bool,
    pub share: Share,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(workers: &[u64]) -> Vec<u64> {
        let share = |index| Share { index, count: workers.len(), workers: workers.to_vec() };
        let owner = |fragment| {
            let having: Vec<_> = (0..workers.len()).filter(|index| share(*index).has(fragment, 0)).collect();
            assert_eq!(having.len(), 1);
            workers[having[0]]
        };
        (0..1000).map(owner).collect()
    }

    #[test]
    fn a_new_worker_takes_about_its_share_and_nothing_else_moves() {
        let (before, after) = (owners(&[11, 22, 33, 44]), owners(&[11, 22, 99, 33, 44]));
        let moved: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old != new).collect();
        assert!(moved.iter().all(|(_, new)| **new == 99));
        assert!((150..250).contains(&moved.len()));
    }
}
