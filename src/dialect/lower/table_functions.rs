//! Functions in FROM that make rows from values: `unnest`, `generate_series` and `range`. They may read earlier tables.

use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::functions::core::expr_fn::greatest;
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::functions_nested::range::gen_series_udf;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, Ident, ObjectName, TableAlias};

use super::nodes::{check_row_wise, columns_of};
use super::syntax::value_of;
use super::{Joined, Lowering, Subplan};
use crate::dialect::names::{Attribute, Names, Output, Scope, SourceName, Visibility};
use crate::dialect::rules;
use crate::error::{Error, Result};
use crate::model::Name;
use crate::sql::{self, path_of};

/// The column of a series.
const SERIES_COLUMN: &str = "value";

/// A function as it stands in FROM.
pub struct TableCall {
    pub name: String,
    pub arguments: Vec<ast::Expr>,
    pub with_ordinality: bool,
}

impl TableCall {
    pub fn of(name: &ObjectName, arguments: Vec<FunctionArg>, with_ordinality: bool) -> Result<Self> {
        let name = Name::joined(&path_of(name)).text.to_lowercase();
        let Some(arguments) = arguments.iter().map(|argument| value_of(argument).cloned()).collect() else {
            return Err(Error::invalid(format!(
                "table function '{name}' was not found, or takes its arguments by position"
            )));
        };
        Ok(Self { name, arguments, with_ordinality })
    }
}

fn items_of(list: Expr) -> Expr {
    Expr::Unnest(Unnest::new(list))
}

/// As in PostgreSQL, the only column of a function also goes by the name of its table.
fn name_only_column(scope: &mut Scope, with_ordinality: bool) {
    let [source] = &mut scope.sources[..] else { return };
    let name = source.name.last();
    if let [only] = &source.columns[..source.columns.len() - usize::from(with_ordinality)]
        && !only.name.eq_ignore_ascii_case(name)
    {
        let other = Attribute { name: name.into(), visibility: Visibility::ByName, ..only.clone() };
        source.columns.push(other.clone());
        scope.columns.push(other);
    }
}

impl Lowering<'_> {
    pub(super) fn table_function(
        &mut self,
        call: TableCall,
        alias: Option<TableAlias>,
        outer: Option<&Names>,
    ) -> Result<Joined> {
        let name = SourceName::Alias(call.name.clone());
        let with_ordinality = call.with_ordinality;
        let has_column_names = alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
        let (scope, schema) = (Scope::default(), DFSchema::empty());
        let rows = self.function_rows(call, &Names::new(&scope, &schema, outer))?;
        let mut rows = self.source(rows, name, alias)?;
        if !has_column_names {
            name_only_column(&mut rows.scope, with_ordinality);
        }
        Ok(rows)
    }

    fn function_rows(&mut self, call: TableCall, names: &Names) -> Result<Subplan> {
        let TableCall { name, arguments: written, with_ordinality } = call;
        let arguments =
            written.iter().map(|value| self.expression(value.clone(), names)).collect::<Result<Vec<_>>>()?;
        arguments.iter().try_for_each(|value| check_row_wise(value, "FROM"))?;
        let is_series = self.context.functions.tables().iter().any(|function| function.name() == name);
        let varies = arguments.iter().any(|value| value.contains_outer() || rules::has_subquery(value));
        if name == "unnest" {
            return self.unnested(&name, arguments, with_ordinality);
        }
        // One that gives rows in a select list, as `json_array_elements` does, may stand here too.
        if (is_series && (varies || with_ordinality)) || self.context.functions.short_form(&name).is_some() {
            match self.expression(ast::Expr::Function(sql::call(Ident::new(&name), written)), names)? {
                list if is_series => return self.unnested(SERIES_COLUMN, vec![list], with_ordinality),
                Expr::Unnest(items) => return self.unnested(SERIES_COLUMN, vec![*items.expr], with_ordinality),
                _ => {}
            }
        }
        let provider = self.context.table_function(&name, arguments)?;
        let scanned = TableReference::bare(self.unique_name(&format!("{name}()")));
        let plan = LogicalPlanBuilder::scan(scanned, provider_as_source(provider), None)?.build()?;
        let value = columns_of(&plan).remove(0);
        self.result(plan, vec![Output { name: SERIES_COLUMN.into(), value }])
    }

    /// The lists side by side, each in a column of this name.
    fn unnested(&mut self, name: &str, mut lists: Vec<Expr>, with_ordinality: bool) -> Result<Subplan> {
        let mut plan: LogicalPlan = LogicalPlanBuilder::empty(true).build()?;
        plan = self.compute(plan, &mut lists)?;
        let mut outputs = Vec::new();
        for list in &lists {
            outputs.extend(super::unnest::fields_of(
                Output { name: name.into(), value: items_of(list.clone()) },
                plan.schema(),
            )?);
        }
        if with_ordinality {
            let longest =
                cast(greatest(lists.into_iter().map(array_length).collect()), arrow::datatypes::DataType::Int64);
            let value = items_of(gen_series_udf().call(vec![lit(1_i64), longest]));
            outputs.push(Output { name: "ordinality".into(), value });
        }
        plan = self.unnest(plan, outputs.iter_mut().map(|output| &mut output.value).collect())?;
        self.result(plan, outputs)
    }
}
