//! Aggregate functions without the shortcuts that DataFusion gets wrong, and with a `DISTINCT` that it would ignore.
//!
//! - For many groups at once, `min` and `max` of floats start from a finite value. Upstream: apache/datafusion#24432.
//! - For many groups at once, `corr` cancels its digits. Upstream: apache/datafusion#24953.
//! - `array_agg` is run backwards to save a sort, and gives its list backwards. Upstream: apache/datafusion#26440.
//! - `corr`, `regr_count` and their like never look at `DISTINCT`. Upstream: apache/datafusion#26484.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::row::{RowConverter, SortField};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Wrapped {
    name: String,
    inner: Arc<AggregateUDF>,
    is_distinct: bool,
}

pub fn without_shortcuts(function: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    if function.inner().is::<Wrapped>() {
        return function.clone();
    }
    AggregateUDF::from(Wrapped {
        name: format!("plain_{}", function.name()),
        inner: function.clone(),
        is_distinct: false,
    })
    .into()
}

/// The function over distinct rows of arguments.
pub fn of_distinct_rows(function: &Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    AggregateUDF::from(Wrapped {
        name: format!("distinct_{}", function.name()),
        inner: function.clone(),
        is_distinct: true,
    })
    .into()
}

/// The function that [`of_distinct_rows`] was given.
pub fn of_all_rows(function: &AggregateUDF) -> Option<Arc<AggregateUDF>> {
    function
        .inner()
        .downcast_ref::<Wrapped>()
        .filter(|wrapped| wrapped.is_distinct)
        .map(|wrapped| wrapped.inner.clone())
}

impl AggregateUDFImpl for Wrapped {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(fields)
    }

    fn is_nullable(&self) -> bool {
        self.inner.is_nullable()
    }

    /// These two sort their own rows, so that calls of different orders can share an aggregation.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.inner.name() {
            "array_agg" | "string_agg" => AggregateOrderSensitivity::Beneficial,
            _ => self.inner.order_sensitivity(),
        }
    }

    /// For an empty frame, and for a subquery without rows.
    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        match self.inner.name() {
            "regr_count" | "approx_distinct" => ScalarValue::new_zero(data_type),
            _ => self.inner.default_value(data_type),
        }
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if self.is_distinct {
            let rows =
                Field::new(format!("{}[rows]", arguments.name), DataType::new_list(DataType::Binary, true), true);
            return Ok(vec![rows.into()]);
        }
        self.inner.state_fields(arguments)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if !self.is_distinct {
            return self.inner.accumulator(arguments);
        }
        if !arguments.order_bys.is_empty() && !self.inner.supports_within_group_clause() {
            return not_impl_err!("{} with both DISTINCT and an order is not supported", self.inner.name());
        }
        let fields = arguments.expr_fields.iter().map(|field| SortField::new(field.data_type().clone()));
        Ok(Box::new(DistinctRows {
            converter: RowConverter::new(fields.collect())?,
            width: arguments.expr_fields.len(),
            seen: HashSet::new(),
            bytes: 0,
            inner: self.inner.accumulator(arguments)?,
        }))
    }
}

/// Hands each row of arguments on to another accumulator, the first time that it comes.
#[derive(Debug)]
struct DistinctRows {
    converter: RowConverter,
    width: usize,
    seen: HashSet<Box<[u8]>>,
    bytes: usize,
    inner: Box<dyn Accumulator>,
}

impl DistinctRows {
    fn add<'a>(&mut self, rows: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let new: Vec<_> = rows.filter(|row| self.seen.insert((*row).into())).collect();
        self.bytes += new.iter().map(|row| row.len()).sum::<usize>();
        let parser = self.converter.parser();
        self.inner.update_batch(&self.converter.convert_rows(new.into_iter().map(|row| parser.parse(row)))?)
    }
}

impl Accumulator for DistinctRows {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let rows = self.converter.convert_columns(&values[..self.width])?;
        self.add(rows.iter().map(|row| row.data()))
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0]
            .as_list::<i32>()
            .iter()
            .flatten()
            .try_for_each(|rows| self.add(rows.as_binary::<i32>().iter().flatten()))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let rows = BinaryArray::from_iter_values(&self.seen);
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(rows)).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        self.inner.size() + self.bytes + self.seen.capacity() * size_of::<Box<[u8]>>()
    }
}
