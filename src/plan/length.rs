//! Tells the plans that will surely be quick from all others.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

use crate::read::{ScanExec, SourceExec};

/// Rows only pass through these.
const STREAMING: [&str; 5] = ["ProjectionExec", "GlobalLimitExec", "LocalLimitExec", "CooperativeExec", "ForgetExec"];
/// These do little for each row, and give no more than they get.
const SIMPLE: [&str; 9] = [
    "FilterExec",
    "SortExec",
    "SortExec(TopK)",
    "SortPreservingMergeExec",
    "AggregateExec",
    "RepartitionExec",
    "CoalescePartitionsExec",
    "LanceTake",
    "DataSourceExec",
];
const CONSTANT: [&str; 2] = ["PlaceholderRowExec", "EmptyExec"];

pub fn is_short(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let mut node = plan;
    let mut is_streaming = true;
    loop {
        if let Some(scan) = node.downcast_ref::<ScanExec>() {
            // One that gives more rows than expected is moved to the background then, which only streaming allows.
            return scan.is_small() || (is_streaming && scan.finds_rows_quickly());
        }
        if let Some(source) = node.downcast_ref::<SourceExec>() {
            return source.is_short;
        }
        is_streaming &= STREAMING.contains(&node.name());
        let is_listed = [&STREAMING[..], &SIMPLE, &CONSTANT].iter().any(|names| names.contains(&node.name()));
        match node.children()[..] {
            [input] if is_listed => node = input,
            [] => return is_listed,
            _ => return false,
        }
    }
}
