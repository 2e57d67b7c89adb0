//! What our operators are built from: rows held in memory or on disk, and ways to hand rows to another operator.

pub mod feed;
mod file;
mod spool;

use std::sync::Arc;

pub use datafusion::execution::SendableRecordBatchStream as Stream;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::ExecutionPlan;

pub use file::{Size, Space, SpillFile, SpillWriter};
pub use spool::{Spool, Spooled};

pub type Plan = Arc<dyn ExecutionPlan>;

/// The same context, with memory from another pool.
pub fn with_pool(context: &TaskContext, memory_pool: Arc<dyn MemoryPool>) -> Arc<TaskContext> {
    Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        Arc::new(RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&context.runtime_env()) }),
    ))
}
