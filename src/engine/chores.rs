//! The steps of upkeep that this replica has under way or has put off.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::clock::Budget;
use crate::model::{TableBranch, TableName};

/// One thing that upkeep does to a table.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Chore {
    Compact,
    /// By the index's name.
    Index(String),
    Vacuum,
}

#[derive(Default)]
struct Running {
    budgets: HashMap<TableBranch, Budget>,
    is_closed: bool,
}

/// At most one step runs on a branch.
pub struct Chores {
    running: Mutex<Running>,
    put_off: moka::sync::Cache<(TableBranch, Chore), Instant>,
}

impl Chores {
    pub fn new() -> Self {
        Self { running: Mutex::default(), put_off: moka::sync::Cache::new(100_000) }
    }

    pub fn begin(&self, table: &TableBranch, budget: &Budget) {
        let running = &mut *self.running.lock();
        if running.is_closed {
            budget.kill();
        }
        running.budgets.insert(table.clone(), budget.clone());
    }

    pub fn end(&self, table: &TableBranch) {
        self.running.lock().budgets.remove(table);
    }

    /// For a user's statement that would undo the step's work.
    pub fn stop(&self, table: &TableName) {
        let running = self.running.lock();
        running.budgets.iter().filter(|(branch, _)| branch.table == *table).for_each(|(_, budget)| budget.kill());
    }

    /// Stops all, and those that begin later.
    pub fn close(&self) {
        let running = &mut *self.running.lock();
        running.is_closed = true;
        running.budgets.values().for_each(Budget::kill);
    }

    pub fn put_off(&self, table: &TableBranch, chore: Chore, pause: Duration) {
        self.put_off.insert((table.clone(), chore), Instant::now() + pause);
    }

    /// None if it may run now.
    pub fn time_left(&self, table: &TableBranch, chore: &Chore) -> Option<Duration> {
        self.put_off.get(&(table.clone(), chore.clone()))?.checked_duration_since(Instant::now())
    }
}
