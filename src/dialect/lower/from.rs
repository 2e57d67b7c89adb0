//! One item of a FROM clause: a table, a subquery or a function, with its alias.

use std::sync::Arc;

use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, ObjectName, TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs,
};

use super::nodes::{check_row_wise, columns_of};
use super::{Heading, Joined, Lowering, Subplan, refuse_any, unsupported};
use crate::dialect::Input;
use crate::dialect::names::{Attribute, Names, Output, Scope, Source, SourceName, Visibility, common_table_name};
use crate::dialect::upstream::check_lateral;
use crate::error::{Error, Result};
use crate::model::{Name, ROW_ADDRESS, ROW_ID};
use crate::sql::{marked_relation, path_of};

/// Applies the list of columns after an alias, by position. Columns beyond the list keep their names.
pub(super) fn rename(columns: &mut [Heading], alias: &TableAlias, owner: &str) -> Result<()> {
    let TableAlias { explicit: _, name: _, columns: names, at } = alias;
    refuse_any(&[(at.is_some(), "AT after an alias")])?;
    let mut columns: Vec<_> = columns.iter_mut().filter(|column| column.visibility != Visibility::ByName).collect();
    if names.len() > columns.len() {
        return Err(Error::invalid(format!(
            "{owner} has {} columns, but {} names are given",
            columns.len(),
            names.len()
        )));
    }
    for (column, TableAliasColumnDef { name, data_type }) in columns.iter_mut().zip(names) {
        refuse_any(&[(data_type.is_some(), "a type in an alias's list of columns")])?;
        column.name = name.value.clone();
    }
    if !names.is_empty() {
        columns.into_iter().for_each(|column| column.visibility = Visibility::Everywhere);
    }
    Ok(())
}

/// A scan's columns, under their stored names.
fn stored_rows(plan: LogicalPlan) -> Subplan {
    let heading = |name: &str| Heading {
        name: name.into(),
        visibility: if [ROW_ID, ROW_ADDRESS].contains(&name) { Visibility::ByName } else { Visibility::Everywhere },
    };
    Subplan { columns: plan.schema().fields().iter().map(|field| heading(field.name())).collect(), plan }
}

impl Lowering<'_> {
    pub(super) fn table_factor(&mut self, factor: TableFactor, outer: Option<&Names>) -> Result<Joined> {
        let relation = marked_relation(&factor);
        let (rows, name, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                refuse_any(&[
                    (sample.is_some(), "TABLESAMPLE"),
                    (with_ordinality, "WITH ORDINALITY"),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a hint after a table's name"),
                    (version.is_some() || !partitions.is_empty(), "this clause after a table's name"),
                    (json_path.is_some(), "a path after a table's name"),
                    (relation.is_some() && args.is_some(), "a list of arguments after a table"),
                ])?;
                let (rows, name) = match (relation, args) {
                    (Some(index), _) => self.scan(index)?,
                    (None, Some(TableFunctionArgs { args, settings })) => {
                        refuse_any(&[(settings.is_some(), "SETTINGS among a function's arguments")])?;
                        self.table_function(&name, args)?
                    }
                    (None, None) => {
                        let identity = Name::joined(&path_of(&name)).text;
                        (self.read_common_table(&identity)?, SourceName::Alias(common_table_name(&identity).into()))
                    }
                };
                (rows, name, alias)
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                refuse_any(&[(with_ordinality, "WITH ORDINALITY")])?;
                let (rows, name) = self.table_function(&name, args)?;
                (rows, name, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse_any(&[(sample.is_some(), "TABLESAMPLE")])?;
                let rows = self.query(*subquery, outer)?;
                (if lateral { self.lateral(rows)? } else { rows }, SourceName::Unnamed, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let Joined { plan, scope } = self.joined(*table_with_joins, None, outer)?;
                if alias.is_none() {
                    return Ok(Joined { plan, scope });
                }
                let shown = scope.columns.into_iter().filter(Attribute::is_in_stars);
                let outputs = shown.map(|column| Output { name: column.name, value: column.value }).collect();
                (self.result(plan, outputs)?, SourceName::Unnamed, alias)
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset, with_offset_alias, with_ordinality } => {
                refuse_any(&[
                    (with_ordinality, "WITH ORDINALITY"),
                    (with_offset || with_offset_alias.is_some(), "WITH OFFSET"),
                ])?;
                (self.unnested_constants(array_exprs)?, SourceName::Alias("unnest".into()), alias)
            }
            TableFactor::TableFunction { .. } => return Err(unsupported("TABLE(...)")),
            TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => return Err(unsupported("JSON_TABLE")),
            TableFactor::Pivot { .. } => return Err(unsupported("PIVOT")),
            TableFactor::Unpivot { .. } => return Err(unsupported("UNPIVOT")),
            TableFactor::MatchRecognize { .. } => return Err(unsupported("MATCH_RECOGNIZE")),
            TableFactor::XmlTable { .. } => return Err(unsupported("XMLTABLE")),
            TableFactor::SemanticView { .. } => return Err(unsupported("SEMANTIC_VIEW")),
        };
        self.source(rows, name, alias)
    }

    /// DataFusion knows a lateral subquery by a node of its own.
    fn lateral(&mut self, rows: Subplan) -> Result<Subplan> {
        if rows.plan.all_out_ref_exprs().is_empty() {
            return Ok(rows);
        }
        check_lateral(&rows.plan)?;
        Ok(Subplan { plan: LogicalPlan::Subquery(self.subquery(rows.plan)?), columns: rows.columns })
    }

    /// Makes the rows a source of their own, whose columns no other source shares.
    pub(super) fn source(
        &mut self,
        mut rows: Subplan,
        mut name: SourceName,
        alias: Option<TableAlias>,
    ) -> Result<Joined> {
        if let Some(alias) = alias {
            rename(&mut rows.columns, &alias, &alias.name.value)?;
            name = SourceName::Alias(alias.name.value);
        }
        let plan = self.qualified(rows.plan, name.last())?;
        let name = Arc::new(name);
        let attribute = |(heading, value): (Heading, Expr)| Attribute {
            name: heading.name,
            owner: name.clone(),
            value,
            visibility: heading.visibility,
        };
        let columns = rows.columns.into_iter().zip(columns_of(&plan)).map(attribute).collect();
        Ok(Joined { plan, scope: Scope::of(Source { name, columns }) })
    }

    fn scan(&mut self, index: usize) -> Result<(Subplan, SourceName)> {
        let Input { provider, name } =
            self.inputs.get(index).ok_or_else(|| Error::invalid("a table cannot stand here"))?;
        // DataFusion takes scans of one name for equal, whatever versions they read, so each gets a name of its own.
        let scanned = TableReference::bare(format!("{}#{index}", name.last()));
        let plan = LogicalPlanBuilder::scan(scanned, provider_as_source(provider.clone()), None)?.build()?;
        Ok((stored_rows(plan), name.clone()))
    }

    /// A value in FROM, which can refer to no table.
    fn table_argument(&mut self, argument: ast::Expr) -> Result<Expr> {
        let names_column = |part: &ast::Expr| match super::syntax::path_in(part) {
            Some(_) => std::ops::ControlFlow::Break(()),
            None => std::ops::ControlFlow::Continue(()),
        };
        if !crate::sql::has_subquery(&argument) && ast::visit_expressions(&argument, names_column).is_break() {
            return Err(Error::unsupported(
                "a function in FROM takes no columns; for a list's items, put unnest(list) in the select list",
            ));
        }
        let value = self.expression(argument, &Names::new(&Scope::default(), &DFSchema::empty(), None))?;
        check_row_wise(&value, "FROM")?;
        Ok(value)
    }

    fn table_function(&mut self, name: &ObjectName, arguments: Vec<FunctionArg>) -> Result<(Subplan, SourceName)> {
        let name = Name::joined(&path_of(name)).text.to_lowercase();
        let argument = |argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => self.table_argument(value),
            _ => Err(Error::invalid(format!(
                "table function '{name}' was not found, or takes its arguments by position"
            ))),
        };
        let arguments = arguments.into_iter().map(argument).collect::<Result<Vec<_>>>()?;
        let provider = self.context.table_function(&name, arguments)?;
        let scanned = TableReference::bare(self.unique_name(&format!("{name}()")));
        let plan = LogicalPlanBuilder::scan(scanned, provider_as_source(provider), None)?.build()?;
        Ok((stored_rows(plan), SourceName::Alias(name)))
    }

    fn unnested_constants(&mut self, lists: Vec<ast::Expr>) -> Result<Subplan> {
        let mut outputs = Vec::new();
        for list in lists {
            let value = Expr::Unnest(Unnest::new(self.table_argument(list)?));
            outputs.extend(super::unnest::fields_of(Output { name: "unnest".into(), value }, &DFSchema::empty())?);
        }
        let one_row = LogicalPlanBuilder::empty(true).build()?;
        let plan = self.unnest(one_row, outputs.iter_mut().map(|output| &mut output.value).collect())?;
        self.result(plan, outputs)
    }
}
