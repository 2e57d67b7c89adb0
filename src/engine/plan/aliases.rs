//! Applies the list of columns after an alias. DataFusion would parse each old name as SQL, and so take `Id` for `id`.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{TableAlias, TableFactor};

#[derive(Debug)]
pub struct ColumnLists;

fn take_alias_with_list(relation: &mut TableFactor) -> Option<TableAlias> {
    use TableFactor::{Derived, NestedJoin, Table};
    let (Table { alias, .. } | Derived { alias, .. } | NestedJoin { alias, .. }) = relation else { return None };
    alias.take_if(|alias| !alias.columns.is_empty())
}

impl RelationPlanner for ColumnLists {
    /// Columns beyond the list keep their names.
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let Some(mut alias) = take_alias_with_list(&mut relation) else {
            return Ok(RelationPlanning::Original(relation.into()));
        };
        let plan = context.plan(relation)?;
        let (columns, mut names) = (plan.schema().columns(), std::mem::take(&mut alias.columns).into_iter());
        if names.len() > columns.len() {
            return plan_err!("{} has {} columns, but {} names are given", alias.name, columns.len(), names.len());
        }
        let renamed = columns.into_iter().map(Expr::Column).map(|column| match names.next() {
            Some(new) => column.alias(new.name.value),
            None => column,
        });
        let plan = LogicalPlanBuilder::from(plan).project(renamed)?.build()?;
        Ok(RelationPlanning::Planned(PlannedRelation::new(plan, Some(alias)).into()))
    }
}
