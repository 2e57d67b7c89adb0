//! The first phase of DataFusion's `sum` and `avg` of decimals, with a group's total and count side by side.
//!
//! The dialect leaves those two only decimals whose total cannot overflow.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, UInt64Array};
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;

#[derive(Clone, Copy, Default)]
struct Total {
    sum: i128,
    count: u64,
}

pub struct DecimalSums {
    totals: Vec<Total>,
    sum_type: DataType,
    is_mean: bool,
    /// For rows that are passed on without grouping.
    stock: Box<dyn GroupsAccumulator>,
}

/// The accumulator for a call that takes rows and gives states.
pub fn first_phase(call: &AggregateFunctionExpr) -> Result<Box<dyn GroupsAccumulator>> {
    let stock = call.create_groups_accumulator()?;
    let state: Vec<_> = call.state_fields()?.iter().map(|field| field.data_type().clone()).collect();
    let (sum_type, is_mean) = match (call.fun().name(), &state[..]) {
        ("sum", [sum @ DataType::Decimal128(..)]) => (sum.clone(), false),
        ("avg", [DataType::UInt64, sum @ DataType::Decimal128(..)]) => (sum.clone(), true),
        _ => return Ok(stock),
    };
    Ok(Box::new(DecimalSums { totals: Vec::new(), sum_type, is_mean, stock }))
}

type Filter<'a> = Option<&'a BooleanArray>;

impl GroupsAccumulator for DecimalSums {
    fn update_batch(&mut self, values: &[ArrayRef], groups: &[usize], filter: Filter, count: usize) -> Result<()> {
        self.totals.resize(count, Total::default());
        let values = values[0].as_primitive::<Decimal128Type>();
        let mut add = |value: i128, group: usize| {
            let total = &mut self.totals[group];
            total.sum = total.sum.wrapping_add(value);
            total.count += 1;
        };
        let rows = values.values().iter().zip(groups);
        if filter.is_none() && values.null_count() == 0 {
            rows.for_each(|(value, group)| add(*value, *group));
            return Ok(());
        }
        for (row, (value, group)) in rows.enumerate() {
            if values.is_valid(row) && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row)) {
                add(*value, *group);
            }
        }
        Ok(())
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let totals = emit.take_needed(&mut self.totals);
        let valid = Some(totals.iter().map(|total| total.count > 0).collect());
        let sums = Decimal128Array::new(totals.iter().map(|total| total.sum).collect(), valid.clone());
        let sums = Arc::new(sums.with_data_type(self.sum_type.clone()));
        if !self.is_mean {
            return Ok(vec![sums]);
        }
        Ok(vec![Arc::new(UInt64Array::new(totals.iter().map(|total| total.count).collect(), valid)), sums])
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Filter) -> Result<Vec<ArrayRef>> {
        self.stock.convert_to_state(values, filter)
    }

    fn supports_convert_to_state(&self) -> bool {
        self.stock.supports_convert_to_state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef], _: &[usize], _: Filter, _: usize) -> Result<()> {
        internal_err!("the first phase of a sum takes no states")
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        internal_err!("the first phase of a sum gives no answer")
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<Total>()
    }
}
