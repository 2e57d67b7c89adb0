//! `PIVOT` turns values into columns, and `UNPIVOT` columns into rows.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, lit};
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias, PivotValueSource, Value};

use super::grouping::Groups;
use super::nodes::has_aggregate;
use super::syntax::path_in;
use super::{Joined, Lowering, Subplan};
use crate::dialect::names::{Names, Output, Scope};
use crate::dialect::rules;
use crate::error::{Error, Result};

/// The cells of `(a, b)`, or the one value.
fn cells(written: ast::Expr) -> Vec<ast::Expr> {
    match written {
        ast::Expr::Tuple(cells) => cells,
        ast::Expr::Nested(only) => vec![*only],
        only => vec![only],
    }
}

/// A name or a text without its quotes, and anything else as it was written.
fn label(written: &ast::Expr) -> String {
    match (written, path_in(written)) {
        (_, Some(path)) => path.last().map(|last| last.text.clone()).unwrap_or_default(),
        (ast::Expr::Value(value), _) => value.clone().into_string().unwrap_or_else(|| value.to_string()),
        (ast::Expr::TypedString(typed), _) => typed.value.clone().into_string().unwrap_or_default(),
        (other, _) => other.to_string(),
    }
}

fn name_of(cells: &[ast::Expr], alias: Option<ast::Ident>) -> String {
    alias.map_or_else(|| cells.iter().map(label).collect::<Vec<_>>().join("_"), |alias| alias.value)
}

/// The columns that none of these expressions reads.
fn other_columns<'e>(scope: &Scope, used: impl Iterator<Item = &'e Expr>) -> Vec<Output> {
    let used: Vec<_> = used.flat_map(Expr::column_refs).collect();
    let is_unused = |value: &Expr| !value.column_refs().iter().any(|own| used.contains(own));
    let others = scope.columns.iter().filter(|column| column.is_in_stars() && is_unused(&column.value));
    others.map(|column| Output { name: column.name.clone(), value: column.value.clone() }).collect()
}

/// Each aggregate function in `total` counts only the rows that pass the test.
fn only_where(total: Expr, test: &Expr) -> Result<Expr> {
    let restrict = |part: Expr| {
        let Expr::AggregateFunction(mut call) = part else { return Ok(Transformed::no(part)) };
        let own = call.params.filter.take().map(|own| *own);
        call.params.filter = Some(own.into_iter().fold(test.clone(), Expr::and).into());
        Ok(Transformed::yes(Expr::AggregateFunction(call)))
    };
    Ok(total.transform_up(restrict).data()?)
}

impl Lowering<'_> {
    fn each_lowered(&mut self, written: Vec<ast::Expr>, names: &Names) -> Result<Vec<Expr>> {
        written.into_iter().map(|value| self.expression(value, names)).collect()
    }

    /// The rows are grouped by the columns that it does not name.
    pub(super) fn pivot(
        &mut self,
        rows: Joined,
        totals: Vec<ExprWithAlias>,
        keys: Vec<ast::Expr>,
        values: PivotValueSource,
    ) -> Result<Subplan> {
        let PivotValueSource::List(values) = values else {
            return Err(Error::unsupported(
                "PIVOT needs its values listed, as in IN ('a', 'b'); SELECT DISTINCT finds them",
            ));
        };
        let names = Names::new(&rows.scope, rows.plan.schema(), None);
        let keys = self.each_lowered(keys, &names)?;
        let is_alone = totals.len() == 1;
        let mut lowered = Vec::new();
        for ExprWithAlias { expr, alias } in totals {
            let name = alias.map(|alias| alias.value).or((!is_alone).then(|| expr.to_string()));
            let value = Some(self.expression(expr, &names)?).filter(has_aggregate);
            let value =
                value.ok_or_else(|| Error::invalid("PIVOT takes aggregate functions, as in PIVOT (sum(x) FOR ...)"))?;
            lowered.push(Output { name: name.map(|name| format!("_{name}")).unwrap_or_default(), value });
        }
        let mut outputs = other_columns(&rows.scope, keys.iter().chain(lowered.iter().map(|total| &total.value)));
        let group_keys: Vec<_> = outputs.iter().map(|output| output.value.clone()).collect();
        for ExprWithAlias { expr, alias } in values {
            let written = cells(expr);
            if written.len() != keys.len() {
                return Err(Error::invalid("each value of PIVOT needs one cell for each column after FOR"));
            }
            let name = name_of(&written, alias);
            // As in DuckDB, a bare word is a text here.
            let as_text = |cell: ast::Expr| match cell {
                ast::Expr::Identifier(word) => ast::Expr::value(Value::SingleQuotedString(word.value)),
                other => other,
            };
            let wanted = self.each_lowered(written.into_iter().map(as_text).collect(), &names)?;
            let tests = keys
                .iter()
                .zip(wanted)
                .map(|(key, value)| binary_expr(key.clone(), Operator::IsNotDistinctFrom, value));
            let test = tests.reduce(Expr::and).unwrap_or(lit(true));
            for total in &lowered {
                let value = only_where(total.value.clone(), &test)?;
                self.copies.copy_expression(&value)?;
                self.copies.select(1, outputs.len())?;
                outputs.push(Output { name: format!("{name}{}", total.name), value });
            }
        }
        let groups = Groups { sets: vec![(0..group_keys.len()).collect()], keys: group_keys, is_written: true };
        let plan = self.group(rows.plan, groups, &mut outputs, Vec::new())?;
        self.result(plan, outputs)
    }

    /// `value` and each of `columns` may be a row of several.
    pub(super) fn unpivot(
        &mut self,
        rows: Joined,
        value: ast::Expr,
        name: String,
        columns: Vec<ExprWithAlias>,
        keeps_nulls: bool,
    ) -> Result<Subplan> {
        let schema = rows.plan.schema().clone();
        let names = Names::new(&rows.scope, &schema, None);
        let value_names: Vec<_> = cells(value).iter().map(label).collect();
        let mut labels = Vec::new();
        let mut lists = vec![Vec::new(); value_names.len()];
        for ExprWithAlias { expr, alias } in columns {
            let written = cells(expr);
            if written.len() != lists.len() || !written.iter().all(|cell| path_in(cell).is_some()) {
                return Err(Error::invalid(
                    "UNPIVOT takes columns after IN, as many in each entry as it makes of them",
                ));
            }
            let stored =
                written.iter().map(|cell| self.named_expression(cell.clone(), &names)).collect::<Result<Vec<_>>>()?;
            let joined = || stored.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join("_");
            labels.push(lit(alias.map_or_else(joined, |alias| alias.value)));
            lists.iter_mut().zip(stored).for_each(|(list, column)| list.push(column.value));
        }
        let mut outputs = other_columns(&rows.scope, lists.iter().flatten());
        let items_of = |list: Vec<Expr>| Expr::Unnest(Unnest::new(make_array(list)));
        outputs.push(Output { name, value: items_of(labels) });
        let first_value = outputs.len();
        for (name, list) in value_names.into_iter().zip(lists) {
            let types = list.iter().map(|value| value.get_type(&schema)).collect::<Result<Vec<_>, _>>()?;
            let common = rules::common_type(types).map_err(|error| error.context("UNPIVOT"))?;
            let list = list.into_iter().map(|value| value.cast_to(&common, &schema)).collect::<Result<_, _>>()?;
            outputs.push(Output { name, value: items_of(list) });
        }
        let mut plan = self.unnest(rows.plan, outputs.iter_mut().map(|output| &mut output.value).collect())?;
        let are_present =
            outputs[first_value..].iter().map(|output| output.value.clone().is_not_null()).reduce(Expr::and);
        if let Some(test) = are_present.filter(|_| !keeps_nulls) {
            plan = self.filter(plan, test, "UNPIVOT")?;
        }
        self.result(plan, outputs)
    }
}
