//! `DESCRIBE` of a query, and `SUMMARIZE`. Each gives one row for each of the query's columns.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, lit};

use super::grouping::Groups;
use super::nodes::columns_of;
use super::{Heading, Lowering, Subplan};
use crate::dialect::names::{Names, Output, Scope, Visibility};
use crate::error::Result;
use crate::model::sql_type_name;
use crate::sql::parse_own;

/// A column of the summary.
struct Figure {
    name: &'static str,
    /// Of the column `x`.
    value: &'static str,
    /// For other types it is NULL.
    fits: fn(&DataType) -> bool,
}

fn is_plain(of: &DataType) -> bool {
    !of.is_nested() && !of.is_binary()
}

/// As DuckDB names them.
const FIGURES: [Figure; 10] = [
    Figure { name: "min", value: "CAST(min(x) AS VARCHAR)", fits: is_plain },
    Figure { name: "max", value: "CAST(max(x) AS VARCHAR)", fits: is_plain },
    Figure { name: "approx_unique", value: "approx_count_distinct(x)", fits: |_| true },
    Figure { name: "avg", value: "CAST(avg(x::DOUBLE) AS VARCHAR)", fits: DataType::is_numeric },
    Figure { name: "std", value: "CAST(stddev(x::DOUBLE) AS VARCHAR)", fits: DataType::is_numeric },
    Figure { name: "q25", value: "CAST(approx_quantile(x::DOUBLE, 0.25) AS VARCHAR)", fits: DataType::is_numeric },
    Figure { name: "q50", value: "CAST(approx_quantile(x::DOUBLE, 0.5) AS VARCHAR)", fits: DataType::is_numeric },
    Figure { name: "q75", value: "CAST(approx_quantile(x::DOUBLE, 0.75) AS VARCHAR)", fits: DataType::is_numeric },
    Figure { name: "count", value: "count(*)", fits: |_| true },
    Figure {
        name: "null_percentage",
        value: "CAST(round(100.0 * (count(*) - count(x)) / nullif(count(*), 0), 2) AS DECIMAL(9, 2))",
        fits: |_| true,
    },
];

impl Lowering<'_> {
    pub(super) fn described(&mut self, rows: Subplan) -> Result<Subplan> {
        let plan = self.context.settled(rows.plan)?;
        let cells = plan.schema().fields().iter().map(|field| {
            vec![lit(field.name()), lit(sql_type_name(field)), lit(if field.is_nullable() { "YES" } else { "NO" })]
        });
        let heading = |name: &str| Heading { name: name.into(), visibility: Visibility::Everywhere };
        let columns = Vec::from(["column_name", "data_type", "is_nullable"].map(heading));
        Ok(Subplan { plan: self.constant_rows(cells.collect(), &columns)?, columns })
    }

    /// One pass gives a list for each figure, with an item for each column.
    pub(super) fn summarized(&mut self, rows: Subplan) -> Result<Subplan> {
        let schema = rows.plan.schema().clone();
        let output =
            |name: &str, items| Output { name: name.into(), value: Expr::Unnest(Unnest::new(make_array(items))) };
        let mut outputs = vec![
            output("column_name", rows.columns.iter().map(|column| lit(&column.name)).collect()),
            output("column_type", schema.fields().iter().map(|field| lit(sql_type_name(field))).collect()),
        ];
        let scope = Scope::default();
        for figure in FIGURES {
            let written = parse_own(figure.value)?;
            let mut items = Vec::new();
            for (value, field) in columns_of(&rows.plan).into_iter().zip(schema.fields()) {
                let parameters = &[Output { name: "x".into(), value }];
                items.push(if (figure.fits)(field.data_type()) {
                    self.expression(written.clone(), &Names { parameters, ..Names::new(&scope, &schema, None) })?
                } else {
                    lit(ScalarValue::Utf8(None))
                });
            }
            outputs.push(output(figure.name, items));
        }
        let groups = Groups { keys: Vec::new(), sets: vec![Vec::new()], is_written: false };
        let plan = self.group(rows.plan, groups, &mut outputs, Vec::new())?;
        let plan = self.unnest(plan, outputs.iter_mut().map(|output| &mut output.value).collect())?;
        self.result(plan, outputs)
    }
}
