//! Scans. `provider` takes the `request`, `exec` cuts it into morsels, `ahead` starts them and `work` reads each.

mod ahead;
mod amended;
mod check;
mod exec;
mod key_set;
mod late;
mod like;
mod lookup;
mod morsel;
mod predicate;
mod provider;
mod request;
mod sample;
mod text_set;
mod top_n;
mod work;

pub use amended::{AmendedTable, Amendments};
pub use exec::{SMALL_TABLE_ROWS, ScanExec};
pub use key_set::KeySet;
pub use predicate::Predicate;
pub use provider::{SnapshotTable, push_down};
pub use request::{Scan, Share};
pub use top_n::{TwoPhaseTopN, from_the_end};
