//! A join's runtime filter as a bitmap of its keys. DataFusion's would hash each probed key and look it up.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::i256;
use datafusion::common::NullEquality;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::conjunction;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::joins::HashJoinExec;

use crate::dialect::value_of;
use crate::model::whole::{NumberSet, is_whole};
use crate::plan::parts::Plan;
use crate::read::KeySet;

type Expr = Arc<dyn PhysicalExpr>;

/// DataFusion lists so few keys, and a list can be looked up in an index.
const LISTED_KEYS: usize = 150;
/// A bitmap takes no more than this for each key, or than a small one does.
const BITS_FOR_A_KEY: usize = 256;
const SMALL_BITS: usize = 1 << 23;

/// Sets the join's runtime filter from its build side, and gives the join without one. None leaves that to DataFusion.
pub fn with_filter_set(join: &Plan, build: &[Vec<RecordBatch>]) -> Result<Option<Plan>> {
    let Some(join) = join.downcast_ref::<HashJoinExec>() else { return Ok(None) };
    let Some(filter) = join.dynamic_filter_expr().filter(|filter| filter.is_used()) else { return Ok(None) };
    let rows: usize = build.iter().flatten().map(RecordBatch::num_rows).sum();
    if rows <= LISTED_KEYS || join.null_aware || join.null_equality() == NullEquality::NullEqualsNull {
        return Ok(None);
    }
    let mut tests = Vec::<Expr>::new();
    let mut most_keys = 0;
    for (built, probed) in join.on() {
        let of = built.data_type(&join.left().schema())?;
        if !is_whole(&of) || of != probed.data_type(&join.right().schema())? {
            return Ok(None);
        }
        let keys = build.iter().flatten().map(|batch| built.evaluate(batch)?.into_array(batch.num_rows()));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let Some(numbers) = NumberSet::of(&keys, SMALL_BITS.max(BITS_FOR_A_KEY * rows)) else { return Ok(None) };
        most_keys = most_keys.max(numbers.member_count().unwrap_or(0));
        // An index can be asked for the bounds.
        for (op, number) in [(Operator::GtEq, numbers.range.start()), (Operator::LtEq, numbers.range.end())] {
            let bound = value_of(&of, i256::from_i128(*number));
            tests.extend(bound.map(|bound| Arc::new(BinaryExpr::new(probed.clone(), op, lit(bound))) as Expr));
        }
        tests.push(Arc::new(KeySet { key: probed.clone(), numbers }));
    }
    if most_keys <= LISTED_KEYS {
        return Ok(None);
    }
    filter.update(conjunction(tests))?;
    filter.mark_complete();
    join.builder().reset_state().build_exec().map(Some)
}
