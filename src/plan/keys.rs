//! Plans a lookup by key as the scan that DataFusion would arrive at, since getting there takes longer than the read.
//!
//! Only integers and plain text of the column's own type qualify: the dialect's rules have nothing to add to those.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, lit};

use crate::dialect::{Input, KeyLookup};
use crate::model::types::names;
use crate::model::{Name, marks};

/// The same value, of the field's type.
fn typed(value: ScalarValue, field: &Field) -> Option<Expr> {
    use {DataType as T, ScalarValue as V};
    let is_plain = field.data_type().is_integer() || field.data_type().is_string();
    let is_marked = field.extension_type_name().is_some() || field.metadata().contains_key(marks::UUID);
    (is_plain && !is_marked && !value.is_null()).then_some(())?;
    Some(match (value, field.data_type()) {
        (value, data_type) if value.data_type() == *data_type => lit(value),
        (V::Int64(Some(number)), T::Int32) => lit(i32::try_from(number).ok()?),
        (V::Int64(Some(number)), T::UInt32) => lit(u32::try_from(number).ok()?),
        (V::Int64(Some(number)), T::UInt64) => lit(u64::try_from(number).ok()?),
        (V::Utf8(text), T::LargeUtf8) => lit(V::LargeUtf8(text)),
        _ => return None,
    })
}

/// None leaves the statement to the planner, which also words any error.
pub fn key_scan(lookup: KeyLookup, table: &Input) -> Option<LogicalPlan> {
    let schema = table.provider.schema();
    let position = |name: &Name| schema.index_of(name.pick(names(&schema)).ok()??).ok();
    let filter = |(name, values): (Name, Vec<ScalarValue>)| {
        let field = schema.field(position(&name)?);
        let mut values: Vec<_> = values.into_iter().map(|value| typed(value, field)).collect::<Option<_>>()?;
        let key = Expr::Column(Column::new_unqualified(field.name()));
        Some(if values.len() == 1 { key.eq(values.pop()?) } else { key.in_list(values, false) })
    };
    let filters = lookup.keys.into_iter().map(filter).collect::<Option<_>>()?;
    let columns: Option<Vec<_>> = match &lookup.columns {
        Some(listed) => Some(listed.iter().map(position).collect::<Option<_>>()?),
        None => None,
    };
    // The planner gives a repeated column another name.
    if columns.as_ref().is_some_and(|all| (1..all.len()).any(|later| all[..later].contains(&all[later]))) {
        return None;
    }
    let source = provider_as_source(table.provider.clone());
    TableScan::try_new(TableReference::bare(table.name.last()), source, columns, filters, None)
        .ok()
        .map(LogicalPlan::TableScan)
}
