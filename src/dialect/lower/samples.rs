//! `TABLESAMPLE` and `USING SAMPLE`. Each row draws its own number, so a sample does not depend on how it is read.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::math::random;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::{
    self, TableFactor, TableSample, TableSampleKind, TableSampleUnit, TableWithJoins,
};

use super::nodes::{columns_of, project};
use super::windows::row_number;
use super::{Joined, Lowering, refuse_any};
use crate::dialect::functions::HASH;
use crate::dialect::names::{Names, Scope};
use crate::error::{Error, Result};
use crate::model::ROW_ID;
use crate::sql::{SAMPLE, mark_of};

/// `hash` is less than this.
const HASHES: f64 = (1_u64 << 63) as f64;

/// The id of each row, if they are those of one stored table.
fn row_id(scope: &Scope) -> Option<Expr> {
    let [only] = &scope.sources[..] else { return None };
    only.columns.iter().find(|column| !column.is_in_stars() && column.name == ROW_ID).map(|id| id.value.clone())
}

impl Lowering<'_> {
    /// A whole FROM clause, whose first table may stand for `USING SAMPLE`.
    pub(super) fn sampled_tables(&mut self, mut tables: Vec<TableWithJoins>, outer: Option<&Names>) -> Result<Joined> {
        let mut wanted = None;
        if let Some(TableFactor::Table { name, sample, .. }) = tables.first_mut().map(|first| &mut first.relation)
            && mark_of(name) == Some(SAMPLE)
        {
            wanted = sample.take();
            tables.remove(0);
        }
        let rows = self.tables(tables, outer)?;
        self.sampled(rows, wanted)
    }

    /// While a statement is being prepared, any number will do for a parameter.
    fn sample_number(&mut self, written: ast::Expr, of: DataType) -> Result<ScalarValue> {
        let (scope, schema) = (Scope::default(), datafusion::common::DFSchema::empty());
        let value = self.expression(written, &Names::new(&scope, &schema, None))?;
        self.expect_type(&value, &of);
        match value.as_literal() {
            Some(ScalarValue::Null) | None if self.context.parameters.is_none() => Ok(ScalarValue::new_one(&of)?),
            Some(number) if !number.is_null() => Ok(number.cast_to(&of)?),
            _ => Err(Error::invalid("a sample's size and seed are numbers")),
        }
    }

    /// A column with a number from 0 to 1 for each row.
    fn draws(&mut self, rows: &Joined, seed: Option<ScalarValue>) -> Result<(LogicalPlan, Expr)> {
        let mut plan = rows.plan.clone();
        let hashed = match (row_id(&rows.scope), seed) {
            // All parts of a statement have its time, also on other replicas.
            (Some(id), seed) => vec![lit(seed.unwrap_or(self.context.now_nanos.into())), id],
            (None, None) => return Ok((plan, random().call(Vec::new()))),
            (None, Some(seed)) => {
                // Equal rows must not share their fate.
                let mut whole = HASH.call(columns_of(&plan));
                plan = self.compute(plan, [&mut whole])?;
                let mut nth = row_number(vec![whole.clone()], Vec::new());
                plan = self.windows(plan, &mut [], vec![&mut nth])?;
                vec![lit(seed), whole, nth]
            }
        };
        Ok((plan, cast(HASH.call(hashed), DataType::Float64) / lit(HASHES)))
    }

    pub(super) fn sampled(&mut self, rows: Joined, sample: Option<TableSampleKind>) -> Result<Joined> {
        let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) = sample else {
            return Ok(rows);
        };
        // Every method picks single rows.
        let TableSample { modifier: _, name: _, quantity, seed, bucket, offset } = *sample;
        refuse_any(&[(
            bucket.is_some() || offset.is_some(),
            "BUCKET or OFFSET right after a sample (add ORDER BY or LIMIT)",
        )])?;
        let quantity = quantity.filter(|quantity| quantity.unit.is_some());
        let quantity =
            quantity.ok_or_else(|| Error::syntax("write TABLESAMPLE (10 PERCENT), or TABLESAMPLE (100 ROWS)"))?;
        let amount = f64::try_from(self.sample_number(quantity.value, DataType::Float64)?)?;
        let seed = seed.map(|seed| self.sample_number(ast::Expr::Value(seed.value), DataType::Int64)).transpose()?;
        let (mut plan, mut draw) = self.draws(&rows, seed)?;
        if quantity.unit == Some(TableSampleUnit::Percent) {
            if !(0.0..=100.0).contains(&amount) {
                return Err(Error::invalid("a sample's percentage is from 0 to 100"));
            }
            plan = self.filter(
                plan,
                if amount == 100.0 { lit(true) } else { draw.lt(lit(amount / 100.0)) },
                "TABLESAMPLE",
            )?;
        } else {
            if amount < 0.0 || amount.fract() != 0.0 {
                return Err(Error::invalid("a sample's count of rows is a whole number"));
            }
            plan = self.compute(plan, [&mut draw])?;
            let most = amount.min(i64::MAX as f64 / 2.0) as usize;
            plan = LogicalPlanBuilder::from(plan).sort([draw.sort(true, false)])?.limit(0, Some(most))?.build()?;
        }
        let own_columns = columns_of(&rows.plan);
        if columns_of(&plan) != own_columns {
            plan = project(plan, own_columns)?;
        }
        Ok(Joined { plan, scope: rows.scope })
    }
}
