//! The bodies of queries besides SELECT: `UNION`, `INTERSECT`, `EXCEPT` and `VALUES`.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{DFSchema, NullEquality, ScalarValue};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Union, lit,
};
use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier, Values};

use super::nodes::{check_row_wise, columns_of, project};
use super::select::distinct_names;
use super::windows::row_number;
use super::{Heading, Lowering, Subplan, refuse_any, unsupported};
use crate::dialect::names::{Names, Scope, Visibility};
use crate::dialect::rules::{self, Position};
use crate::error::{Error, Kind, Result};
use crate::model::Name;

const MOST_ROWS_WITH_SUBQUERIES: usize = 1000;

/// One input of a union, with its value for each column of the result.
struct Term {
    plan: LogicalPlan,
    values: Vec<Expr>,
}

impl Term {
    fn of(plan: LogicalPlan) -> Self {
        Self { values: columns_of(&plan), plan }
    }

    /// The value of each named column, or NULL where the query has none.
    fn by_name(rows: Subplan, headings: &[Heading]) -> Result<Self> {
        let mut values = vec![None; headings.len()];
        for (own, value) in rows.columns.iter().zip(columns_of(&rows.plan)) {
            let name = Name::loose(&own.name).pick(headings.iter().map(|heading| heading.name.as_str()))?;
            let position = headings.iter().position(|heading| Some(heading.name.as_str()) == name);
            if position.is_none_or(|position| values[position].replace(value).is_some()) {
                return Err(Error::invalid(format!(
                    "UNION BY NAME finds the column '{}' twice in one query",
                    own.name
                )));
            }
        }
        let values = values.into_iter().map(|value| value.unwrap_or(lit(ScalarValue::Null))).collect();
        Ok(Self { plan: rows.plan, values })
    }
}

impl Lowering<'_> {
    pub(super) fn body(&mut self, body: SetExpr, outer: Option<&Names>) -> Result<Subplan> {
        self.term(body, false, outer)
    }

    /// With `may_repeat`, a later step removes duplicates, so this one need not.
    fn term(&mut self, body: SetExpr, may_repeat: bool, outer: Option<&Names>) -> Result<Subplan> {
        let (left, op, quantifier, right) = match body {
            SetExpr::Select(select) => return self.select(*select, Vec::new(), outer),
            SetExpr::Query(query) => return self.query(*query, outer),
            SetExpr::Values(values) => return self.values(values, outer),
            SetExpr::SetOperation { left, op, set_quantifier, right } => (left, op, set_quantifier, right),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(unsupported("a change inside a query"));
            }
            SetExpr::Table(_) => return Err(unsupported("this form of query")),
        };
        let (is_distinct, is_by_name) = match quantifier {
            SetQuantifier::None | SetQuantifier::Distinct => (true, false),
            SetQuantifier::All => (false, false),
            SetQuantifier::ByName | SetQuantifier::DistinctByName => (true, true),
            SetQuantifier::AllByName => (false, true),
        };
        let left = self.term(*left, is_distinct && op == SetOperator::Union, outer)?;
        let right = self.body(*right, outer)?;
        let ours = left.columns.len();
        let theirs = right.columns.len();
        if !is_by_name && ours != theirs {
            return Err(Error::invalid(format!("{op} queries have different numbers of columns: {ours} and {theirs}")));
        }
        let join_type = match op {
            SetOperator::Union if is_distinct && !may_repeat => {
                let rows = self.union(left, right, is_by_name)?;
                return self.without_duplicates(rows);
            }
            SetOperator::Union => return self.union(left, right, is_by_name),
            SetOperator::Intersect => JoinType::LeftSemi,
            SetOperator::Except | SetOperator::Minus => JoinType::LeftAnti,
        };
        refuse_any(&[(is_by_name, "BY NAME other than after UNION")])?;
        self.compare_sets(left, right, join_type, is_distinct)
    }

    pub(super) fn without_duplicates(&mut self, rows: Subplan) -> Result<Subplan> {
        let columns = columns_of(&rows.plan);
        Ok(Subplan { plan: self.distinct(rows.plan, columns)?, columns: rows.columns })
    }

    fn union(&mut self, left: Subplan, right: Subplan, is_by_name: bool) -> Result<Subplan> {
        let mut columns = left.columns.clone();
        columns.iter_mut().for_each(|column| column.visibility = Visibility::Everywhere);
        let terms = if is_by_name {
            let is_new =
                |theirs: &&Heading| !left.columns.iter().any(|ours| Name::loose(&theirs.name).matches(&ours.name));
            columns.extend(right.columns.iter().filter(is_new).cloned());
            vec![Term::by_name(left, &columns)?, Term::by_name(right, &columns)?]
        } else {
            vec![Term::of(left.plan), Term::of(right.plan)]
        };
        Ok(Subplan { plan: self.stacked(terms, &columns)?, columns })
    }

    /// The rows of all terms, each column in a type that holds all of its values.
    fn stacked(&self, mut terms: Vec<Term>, columns: &[Heading]) -> Result<LogicalPlan> {
        for (position, heading) in columns.iter().enumerate() {
            let types = terms.iter().map(|term| term.values[position].get_type(term.plan.schema()));
            let common = rules::common_type(types.collect::<datafusion::error::Result<Vec<_>>>()?)
                .map_err(|error| error.context(format_args!("column '{}'", heading.name)))?;
            for Term { plan, values } in &mut terms {
                let value = std::mem::take(&mut values[position]);
                values[position] = rules::converted(value, &common, plan.schema(), self.context.zone)?;
            }
        }
        let names = distinct_names(columns.iter().map(|heading| heading.name.as_str()));
        let input = |Term { plan, values }: Term| {
            let has_names = plan.schema().fields().iter().map(|field| field.name()).eq(&names);
            if has_names && values == columns_of(&plan) {
                return Ok(Arc::new(plan));
            }
            let named = values.into_iter().zip(&names).map(|(value, name)| value.alias(name));
            project(plan, named.collect()).map(Arc::new)
        };
        let mut inputs = terms.into_iter().map(input).collect::<Result<Vec<_>>>()?;
        if inputs.len() == 1 {
            return Ok(Arc::unwrap_or_clone(inputs.remove(0)));
        }
        Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?))
    }

    /// `INTERSECT` or `EXCEPT`, in which NULL equals NULL. With `ALL`, the nth of equal rows meets only an nth.
    fn compare_sets(
        &mut self,
        left: Subplan,
        right: Subplan,
        join_type: JoinType,
        is_distinct: bool,
    ) -> Result<Subplan> {
        let columns = left.columns;
        let mut left = self.qualified(left.plan, "left")?;
        let own_columns = columns_of(&left);
        if is_distinct {
            left = self.distinct(left, own_columns.clone())?;
        }
        let mut right = self.qualified(right.plan, "right")?;
        let both = left.schema().join(right.schema())?;
        let pairs = own_columns.iter().cloned().zip(columns_of(&right));
        let mut keys: Vec<_> =
            pairs.map(|(ours, theirs)| rules::comparable(ours, theirs, &both, self.context.zone)).collect();
        if !is_distinct {
            let [mut ours, mut theirs] =
                [own_columns.clone(), columns_of(&right)].map(|all| row_number(all, Vec::new()));
            left = self.windows(left, &mut [], vec![&mut ours])?;
            right = self.windows(right, &mut [], vec![&mut theirs])?;
            keys.push((ours, theirs));
        }
        let nulls = NullEquality::NullEqualsNull;
        let join = Join::try_new(left.into(), right.into(), keys, None, join_type, JoinConstraint::On, nulls, false)?;
        let plan = LogicalPlan::Join(join);
        Ok(Subplan { plan: if is_distinct { plan } else { project(plan, own_columns)? }, columns })
    }

    fn values(&mut self, values: Values, outer: Option<&Names>) -> Result<Subplan> {
        let has_subquery = crate::sql::has_subquery(&values);
        let Values { explicit_row: _, value_keyword: _, rows } = values;
        let scope = Scope::default();
        let schema = DFSchema::empty();
        let names = Names::new(&scope, &schema, outer);
        let width = rows.first().map_or(0, |row| row.len());
        let mut cells = Vec::new();
        for row in rows {
            if row.len() != width || width == 0 {
                return Err(Error::invalid("each row of VALUES must have the same number of values, and at least one"));
            }
            let cell = |cell| {
                let value = self.expression(cell, &names)?;
                check_row_wise(&value, "VALUES")?;
                self.ruled(value, &schema, Position::Value)
            };
            cells.push(row.content.into_iter().map(cell).collect::<Result<Vec<_>>>()?);
        }
        let heading = |number| Heading { name: format!("column{number}"), visibility: Visibility::Everywhere };
        let columns: Vec<_> = (1..=width).map(heading).collect();
        if !has_subquery && !cells.iter().flatten().any(Expr::contains_outer) {
            return Ok(Subplan { plan: self.constant_rows(cells, &columns)?, columns });
        }
        // DataFusion computes the cells of VALUES while it plans, when no subquery can run.
        if cells.len() > MOST_ROWS_WITH_SUBQUERIES {
            let message = format!("VALUES with a subquery takes at most {MOST_ROWS_WITH_SUBQUERIES} rows");
            return Err(Error::new(Kind::LimitExceeded, message));
        }
        let one_row = LogicalPlanBuilder::empty(true).build()?;
        let terms = cells.into_iter().map(|values| Term { plan: one_row.clone(), values });
        Ok(Subplan { plan: self.stacked(terms.collect(), &columns)?, columns })
    }

    pub(super) fn constant_rows(&self, mut rows: Vec<Vec<Expr>>, columns: &[Heading]) -> Result<LogicalPlan> {
        let empty = DFSchema::empty();
        let mut fields = Vec::new();
        for (position, heading) in columns.iter().enumerate() {
            let types = rows.iter().map(|row| row[position].get_type(&empty));
            let mut types = types.collect::<datafusion::error::Result<Vec<_>>>()?;
            // Text among other values is a literal of their type.
            if types.iter().any(|own| !own.is_string() && !own.is_null()) {
                types.retain(|own| !own.is_string());
            }
            let common = rules::common_type(types).map_err(|error| error.context("VALUES"))?;
            let metadata = rows[0][position].metadata(&empty)?;
            for row in &mut rows {
                row[position] =
                    rules::converted(std::mem::take(&mut row[position]), &common, &empty, self.context.zone)?;
            }
            fields.push(metadata.add_to_field(Field::new(&heading.name, common, true)));
        }
        let schema = DFSchema::from_unqualified_fields(fields.into(), Default::default())?.into();
        Ok(LogicalPlan::Values(datafusion::logical_expr::Values { schema, values: rows }))
    }
}
