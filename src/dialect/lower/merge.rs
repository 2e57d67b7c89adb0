//! `MERGE`: joins the target with its source, and chooses a clause for each row, once.

use datafusion::logical_expr::{Case, Expr, ExprSchemable, JoinType, LogicalPlan, lit, when};
use datafusion::sql::sqlparser::ast::{
    JoinConstraint, Merge, MergeAction, MergeClause, MergeClauseKind, MergeInsertExpr, MergeInsertKind,
    MergeUpdateExpr, OutputClause, Values,
};

use super::mutation::{Action, ChangedTable, Clause};
use super::nodes::check_row_wise;
use super::{Joined, Lowering, refuse_any};
use crate::dialect::names::{Names, Scope};
use crate::error::{Error, Result};
use crate::model::{Filling, ROW_ADDRESS};

pub(super) fn is_filled_by_model(column: &Expr, names: &Names) -> bool {
    column.metadata(names.schema).is_ok_and(|metadata| metadata.inner().contains_key(Filling::KEY))
}

impl Lowering<'_> {
    pub(super) fn merge(&mut self, merge: Merge) -> Result<(LogicalPlan, Vec<Action>)> {
        let Merge { merge_token: _, optimizer_hints: _, into: _, table, source, on, clauses, output } = merge;
        refuse_any(&[(matches!(output, Some(OutputClause::Output { .. })), "OUTPUT (write RETURNING)")])?;
        if clauses.is_empty() {
            return Err(Error::syntax("MERGE needs at least one WHEN clause"));
        }
        let has = |kind| clauses.iter().any(|clause| clause.clause_kind == kind);
        let keeps_source = has(MergeClauseKind::NotMatched) || has(MergeClauseKind::NotMatchedByTarget);
        let keeps_target = has(MergeClauseKind::NotMatchedBySource);
        let join_type = match (keeps_target, keeps_source) {
            (true, true) => JoinType::Full,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (false, false) => JoinType::Inner,
        };

        let changed = self.table_factor(table, None)?;
        let mut source = self.merge_source(source)?;
        let target = ChangedTable::of(&changed.scope)?;
        // A row of the outer join has a source exactly if this is not NULL.
        let mut source_mark = lit(true);
        if keeps_target {
            source.plan = self.compute(source.plan, [&mut source_mark])?;
        }
        let target_scope = changed.scope.clone();
        let source_scope = source.scope.clone();
        let Joined { plan, scope } = self.join(changed, source, join_type, JoinConstraint::On(*on), None)?;

        let address = target.system_column(ROW_ADDRESS)?;
        let mut choices = Vec::new();
        let mut lowered = Vec::new();
        for MergeClause { when_token: _, clause_kind, predicate, action } in clauses {
            // A clause sees only the side that its rows have.
            let (fits, seen) = match clause_kind {
                MergeClauseKind::Matched => {
                    (address.clone().is_not_null().and(source_mark.clone().is_not_null()), &scope)
                }
                MergeClauseKind::NotMatchedBySource => (source_mark.clone().is_null(), &target_scope),
                MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => {
                    (address.clone().is_null(), &source_scope)
                }
            };
            let names = Names::new(seen, plan.schema(), None);
            let condition = match predicate {
                // For the rows of other clauses it is not computed, and so cannot fail.
                Some(predicate) => when(fits, self.expression(predicate, &names)?).end()?,
                None => fits,
            };
            check_row_wise(&condition, "a WHEN condition")?;
            choices.push(condition);
            let source = (clause_kind != MergeClauseKind::NotMatchedBySource).then_some(&source_scope);
            lowered.push(self.merge_action(&target, action, source, &names)?);
        }

        self.by_choice(&target, plan, choices, lowered)
    }

    /// Gives each row the first clause whose condition holds, and computes only that clause's values for it.
    pub(super) fn by_choice(
        &mut self,
        target: &ChangedTable,
        plan: LogicalPlan,
        conditions: Vec<Expr>,
        mut lowered: Vec<Clause>,
    ) -> Result<(LogicalPlan, Vec<Action>)> {
        let choices = conditions.into_iter().zip(0_i64..).map(|(test, number)| (test.into(), lit(number).into()));
        let mut chosen = Expr::Case(Case::new(None, choices.collect(), None));
        let plan = self.compute(plan, [&mut chosen])?;
        for (number, clause) in (0_i64..).zip(&mut lowered) {
            for value in clause.values.iter_mut().filter(|value| !matches!(value, Expr::Column(_) | Expr::Literal(..)))
            {
                *value = when(chosen.clone().eq(lit(number)), std::mem::take(value)).end()?;
            }
        }
        self.assemble(target, plan, chosen, lowered)
    }

    fn merge_action(
        &mut self,
        target: &ChangedTable,
        action: MergeAction,
        source: Option<&Scope>,
        names: &Names,
    ) -> Result<Clause> {
        let misplaced = || Error::unsupported("put a MERGE clause's condition after WHEN [NOT] MATCHED AND");
        match action {
            MergeAction::Delete { delete_token: _ } => Ok(Clause { action: Action::Delete, values: Vec::new() }),
            MergeAction::Update(MergeUpdateExpr {
                update_token: _,
                assignments,
                update_predicate,
                delete_predicate,
            }) => {
                if update_predicate.is_some() || delete_predicate.is_some() {
                    return Err(misplaced());
                }
                self.assignments(target, assignments, source, names)
            }
            MergeAction::Insert(MergeInsertExpr {
                insert_token: _,
                columns,
                kind_token: _,
                kind,
                insert_predicate,
            }) => {
                if insert_predicate.is_some() {
                    return Err(misplaced());
                }
                let mut rows = match kind {
                    MergeInsertKind::Values(Values { explicit_row: _, value_keyword: _, rows }) => rows,
                    MergeInsertKind::Row => {
                        refuse_any(&[(!columns.is_empty(), "a list of columns before * or ROW")])?;
                        return target.whole_row(source, Action::Insert);
                    }
                };
                let (Some(row), []) = (rows.pop(), &rows[..]) else {
                    return Err(Error::invalid("MERGE inserts one row of VALUES"));
                };
                let mut assigned =
                    columns.iter().map(|name| target.assigned(name, names)).collect::<Result<Vec<_>>>()?;
                if assigned.is_empty() {
                    assigned.extend(target.columns());
                    if row.len() < assigned.len() {
                        assigned.retain(|column| !is_filled_by_model(&column.value, names));
                    }
                }
                if assigned.len() != row.len() {
                    let given = row.len();
                    let wanted = assigned.len();
                    return Err(Error::invalid(format!(
                        "{given} values are given for {wanted} columns; list the columns that they are for"
                    )));
                }
                self.clause(assigned.into_iter().zip(row.content).collect(), Action::Insert, names)
            }
        }
    }
}
