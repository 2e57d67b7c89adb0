//! A query: its common tables, its body, its order and its limit.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, Limit, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast::{
    self, Cte, CteAsMaterialized, Fetch, LimitClause, Offset, Query, SetExpr, SetQuantifier, With,
};

use super::from::rename;
use super::nodes::{check_row_wise, columns_of, project};
use super::ordering::order_keys;
use super::{Lowering, Subplan, refuse_any, unsupported};
use crate::dialect::names::{Names, Scope, common_table_name};
use crate::dialect::rules::{self, Position};
use crate::dialect::subqueries::{Shared, is_volatile};
use crate::error::{Error, Result};
use crate::model::Name;
use crate::sql::{has_subquery, path_of};

/// A table of a `WITH` clause.
pub struct CommonTable {
    rows: Subplan,
    reads: usize,
}

/// How often the query names each table.
fn readers_in(query: &Query) -> HashMap<String, usize> {
    let mut readers = HashMap::new();
    let _: ControlFlow<()> = ast::visit_relations(query, |name| {
        *readers.entry(Name::joined(&path_of(name)).text).or_default() += 1;
        ControlFlow::Continue(())
    });
    readers
}

/// A recursion finds duplicates by their bits.
fn with_canonical_floats(plan: LogicalPlan) -> Result<LogicalPlan> {
    let schema = plan.schema().clone();
    let columns = columns_of(&plan).into_iter().zip(schema.fields());
    let canonical = columns.map(|(value, field)| rules::with_canonical_floats(value, &schema).alias(field.name()));
    project(plan, canonical.collect())
}

impl Lowering<'_> {
    pub fn query(&mut self, query: Query, outer: Option<&Names>) -> Result<Subplan> {
        let readers = if query.with.is_some() { readers_in(&query) } else { HashMap::new() };
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse_any(&[
            (!locks.is_empty() || for_clause.is_some() || settings.is_some(), "a FOR or SETTINGS clause"),
            (format_clause.is_some(), "a FORMAT clause"),
            (!pipe_operators.is_empty(), "this form of query"),
        ])?;
        self.with(with, &readers, outer)?;
        let order = order_keys(order_by)?;
        let rows = match *body {
            SetExpr::Select(select) => self.select(*select, order, outer)?,
            other => {
                let rows = self.body(other, outer)?;
                self.sorted(rows, order, outer)?
            }
        };
        self.limit(rows, limit_clause, fetch)
    }

    pub(super) fn with(
        &mut self,
        with: Option<With>,
        readers: &HashMap<String, usize>,
        outer: Option<&Names>,
    ) -> Result<()> {
        let Some(With { with_token: _, recursive, cte_tables }) = with else { return Ok(()) };
        for Cte { alias, query, from, materialized, closing_paren_token: _ } in cte_tables {
            refuse_any(&[(from.is_some(), "FROM after a common table")])?;
            // Both are advice on speed, and change no row.
            let (None | Some(CteAsMaterialized::Materialized | CteAsMaterialized::NotMaterialized)) = materialized;
            let identity = alias.name.value.clone();
            let mut rows = if recursive && readers_in(&query).contains_key(&identity) {
                self.recursive(*query, &alias, outer)?
            } else {
                self.query(*query, outer)?
            };
            rename(&mut rows.columns, &alias, common_table_name(&identity))?;
            if readers.get(&identity) > Some(&1) && is_volatile(&rows.plan) {
                rows.plan = Shared::plan(format!("{identity}{}", self.view_suffix), rows.plan);
            }
            self.common_tables.insert(identity, CommonTable { rows, reads: 0 });
        }
        Ok(())
    }

    /// Each reference gets a copy of the table's plan. The planner computes once what the copies still have in common.
    pub(super) fn read_common_table(&mut self, identity: &str) -> Result<Subplan> {
        let name = common_table_name(identity);
        let table = self.common_tables.get_mut(identity);
        let table = table.ok_or_else(|| Error::invalid(format!("the table '{name}' cannot stand here")))?;
        table.reads += 1;
        if table.reads > 1 {
            self.copies.copy_plan(&table.rows.plan)?;
        }
        Ok(table.rows.clone())
    }

    fn recursive(&mut self, query: Query, alias: &ast::TableAlias, outer: Option<&Names>) -> Result<Subplan> {
        let readers = readers_in(&query);
        let Query {
            with,
            body,
            order_by: None,
            limit_clause: None,
            fetch: None,
            locks,
            for_clause: None,
            settings: None,
            format_clause: None,
            pipe_operators,
        } = query
        else {
            return Err(unsupported("ORDER BY, LIMIT or any other clause after a recursive query's last term"));
        };
        refuse_any(&[(!locks.is_empty() || !pipe_operators.is_empty(), "a clause after a recursive query")])?;
        let SetExpr::SetOperation { left, op: _, set_quantifier, right } = *body else {
            return Err(unsupported("recursion without UNION"));
        };
        let is_distinct = match set_quantifier {
            SetQuantifier::All => false,
            SetQuantifier::Distinct | SetQuantifier::None => true,
            SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName => {
                return Err(unsupported("BY NAME in a recursive query"));
            }
        };
        self.with(with, &readers, outer)?;
        let identity = alias.name.value.clone();
        let Subplan { plan: first, mut columns } = self.body(*left, outer)?;
        rename(&mut columns, alias, common_table_name(&identity))?;
        // An alias within also keeps DataFusion from dropping columns that the recursion reads or compares.
        let first = if is_distinct { with_canonical_floats(first)? } else { first };
        let first = self.qualified(first, "first")?;

        let fields = first.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let work_table = format!("{identity}{}", self.view_suffix);
        let table = CteWorkTable::new(&work_table, Schema::new(fields.collect::<Vec<_>>()).into());
        let name = TableReference::bare(work_table.as_str());
        let previous = LogicalPlanBuilder::scan(name.clone(), provider_as_source(Arc::new(table)), None)?.build()?;
        let rows = Subplan { plan: previous, columns: columns.clone() };
        self.common_tables.insert(identity.clone(), CommonTable { rows, reads: 0 });
        let next = self.body(*right, outer)?.plan;

        // DataFusion hands the previous round's rows to one reader, outside any subquery.
        let mut scans = 0;
        next.apply(|node| {
            scans += usize::from(matches!(node, LogicalPlan::TableScan(scan) if scan.table_name == name));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if scans != 1 || self.common_tables.get(&identity).is_some_and(|table| table.reads != 1) {
            return Err(unsupported("a recursive query that reads itself twice, or in a subquery,"));
        }
        if next.schema().fields().len() != columns.len() {
            return Err(Error::invalid("the terms of a recursive query have different numbers of columns"));
        }
        let typed = columns_of(&next).into_iter().zip(first.schema().fields());
        let typed = typed.map(|(value, field)| cast(value, field.data_type().clone()).alias(field.name()));
        let next = project(next, typed.collect())?;
        let next = if is_distinct { with_canonical_floats(next)? } else { next };
        let plan = LogicalPlanBuilder::from(first).to_recursive_query(work_table, next, is_distinct)?.build()?;
        // The recursion tells '1 day' from '24 hours'.
        let has_spellings = |column: Expr| !rules::group_key(column, plan.schema()).is_readable;
        if is_distinct && columns_of(&plan).into_iter().any(has_spellings) {
            return self.without_duplicates(Subplan { plan, columns });
        }
        Ok(Subplan { plan, columns })
    }

    fn limit(&mut self, rows: Subplan, clause: Option<LimitClause>, fetch: Option<Fetch>) -> Result<Subplan> {
        let (limit, offset) = match clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse_any(&[(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit, offset.map(|Offset { value, rows: _ }| value))
            }
        };
        let mut most = limit.map(|limit| self.row_count(limit)).transpose()?;
        if let Some(Fetch { with_ties, percent, quantity }) = fetch {
            refuse_any(&[
                (with_ties || percent, "FETCH with PERCENT or WITH TIES (use QUALIFY rank() OVER (...) <= n)"),
                (most.is_some(), "LIMIT together with FETCH"),
            ])?;
            most = Some(quantity.map_or(Ok(lit(1_i64)), |quantity| self.row_count(quantity))?);
        }
        let skip = offset.map(|offset| self.row_count(offset)).transpose()?;
        if skip.is_none() && most.is_none() {
            return Ok(rows);
        }
        let limit = Limit { skip: skip.map(Box::new), fetch: most.map(Box::new), input: rows.plan.into() };
        Ok(Subplan { plan: LogicalPlan::Limit(limit), columns: rows.columns })
    }

    fn row_count(&mut self, count: ast::Expr) -> Result<Expr> {
        refuse_any(&[(
            has_subquery(&count),
            "a subquery in LIMIT or OFFSET (use QUALIFY row_number() OVER (...) <= n)",
        )])?;
        let schema = DFSchema::empty();
        let count = self.expression(count, &Names::new(&Scope::default(), &schema, None))?;
        check_row_wise(&count, "LIMIT or OFFSET")?;
        refuse_any(&[(count.is_volatile(), "a random LIMIT or OFFSET")])?;
        self.expect_type(&count, &DataType::Int64);
        self.ruled(count, &schema, Position::Value)
    }
}
