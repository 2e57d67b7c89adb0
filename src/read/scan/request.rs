//! What a scan is asked for.

use datafusion::logical_expr::Expr;

/// One of several parts of a table, for a worker or an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };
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
