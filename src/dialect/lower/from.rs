//! One item of a FROM clause: a table, a subquery or a function, with its alias.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{NullInclusion, TableAlias, TableAliasColumnDef, TableFactor, TableFunctionArgs};

use super::nodes::columns_of;
use super::table_functions::TableCall;
use super::{Heading, Joined, Lowering, Subplan, refuse_any, unsupported};
use crate::dialect::Input;
use crate::dialect::names::{Attribute, Names, Output, Scope, Source, SourceName, Visibility, common_table_name};
use crate::error::{Error, Result};
use crate::model::{Name, ROW_ADDRESS, ROW_ID};
use crate::sql::{DESCRIBED, SUMMARIZED, marked_name, marked_relation, path_of};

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
        let mut wanted_sample = None;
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
                    (with_ordinality && args.is_none(), "WITH ORDINALITY after a table (use row_number)"),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a hint after a table's name"),
                    (version.is_some() || !partitions.is_empty(), "this clause after a table's name"),
                    (json_path.is_some(), "a path after a table's name"),
                    (relation.is_some() && args.is_some(), "a list of arguments after a table"),
                ])?;
                wanted_sample = sample;
                let (rows, name) = match (relation, args) {
                    (Some(index), _) => self.scan(index)?,
                    (None, Some(TableFunctionArgs { args, settings })) => {
                        refuse_any(&[(settings.is_some(), "SETTINGS among a function's arguments")])?;
                        let rows = self.table_function(TableCall::of(&name, args, with_ordinality)?, alias, outer)?;
                        return self.sampled(rows, wanted_sample);
                    }
                    (None, None) => {
                        let identity = Name::joined(&path_of(&name)).text;
                        (self.read_common_table(&identity)?, SourceName::Alias(common_table_name(&identity).into()))
                    }
                };
                (rows, name, alias)
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                return self.table_function(TableCall::of(&name, args, with_ordinality)?, alias, outer);
            }
            TableFactor::Derived { lateral: _, subquery, mut alias, sample } => {
                wanted_sample = sample;
                let rows = self.query(*subquery, outer)?;
                let rows = match alias.take_if(|alias| [DESCRIBED, SUMMARIZED].map(marked_name).contains(&alias.name)) {
                    Some(mark) if mark.name.value == DESCRIBED => self.described(rows)?,
                    Some(_) => self.summarized(rows)?,
                    None => rows,
                };
                (rows, SourceName::Unnamed, alias)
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
                refuse_any(&[(with_offset || with_offset_alias.is_some(), "WITH OFFSET (use WITH ORDINALITY)")])?;
                let call = TableCall { name: "unnest".into(), arguments: array_exprs, with_ordinality };
                return self.table_function(call, alias, outer);
            }
            TableFactor::TableFunction { .. } => return Err(unsupported("TABLE(...)")),
            TableFactor::JsonTable { .. } | TableFactor::OpenJsonTable { .. } => return Err(unsupported("JSON_TABLE")),
            TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null, alias } => {
                refuse_any(&[(default_on_null.is_some(), "DEFAULT ON NULL (put coalesce around the aggregate)")])?;
                let rows = self.table_factor(*table, outer)?;
                (self.pivot(rows, aggregate_functions, value_column, value_source)?, SourceName::Unnamed, alias)
            }
            TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let rows = self.table_factor(*table, outer)?;
                let keeps_nulls = null_inclusion == Some(NullInclusion::IncludeNulls);
                (self.unpivot(rows, value, name.value, columns, keeps_nulls)?, SourceName::Unnamed, alias)
            }
            TableFactor::MatchRecognize { .. } => return Err(unsupported("MATCH_RECOGNIZE")),
            TableFactor::XmlTable { .. } => return Err(unsupported("XMLTABLE")),
            TableFactor::SemanticView { .. } => return Err(unsupported("SEMANTIC_VIEW")),
        };
        let rows = self.source(rows, name, alias)?;
        self.sampled(rows, wanted_sample)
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
        let Input { provider, name, view } =
            self.inputs.get(index).ok_or_else(|| Error::invalid("a table cannot stand here"))?;
        if let Some(view) = view {
            let rows = self.view(view).map_err(|error| error.context(format_args!("view '{name}'")))?;
            return Ok((rows, name.clone()));
        }
        // DataFusion takes scans of one name for equal, whatever versions they read, so each gets a name of its own.
        let scanned = TableReference::bare(format!("{}#{index}{}", name.last(), self.view_suffix));
        let plan = LogicalPlanBuilder::scan(scanned, provider_as_source(provider.clone()), None)?.build()?;
        Ok((stored_rows(plan), name.clone()))
    }
}
