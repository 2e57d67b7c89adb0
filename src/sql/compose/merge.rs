//! The `MERGE` behind a client's `merge_insert`.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::sql::sqlparser::ast::{self, Expr, MergeClauseKind};

use super::{Output, assignment, exact, field, template, wrong_template};
use crate::error::{Error, Result};
use crate::model::Name;
use crate::sql::Mutation;

/// To which of the rows that it could take a clause of a merge applies.
#[derive(Clone)]
pub enum Applies<T> {
    Never,
    Always,
    If(T),
}

impl<T> Applies<T> {
    pub fn try_map<U>(&self, change: impl FnOnce(&T) -> Result<U>) -> Result<Applies<U>> {
        Ok(match self {
            Self::Never => Applies::Never,
            Self::Always => Applies::Always,
            Self::If(condition) => Applies::If(change(condition)?),
        })
    }
}

/// A `MERGE` of whole rows, which are the second relation. Conditions know the two as `target` and `source`.
pub struct Merge<T> {
    pub keys: Vec<String>,
    pub update_matched: Applies<T>,
    pub insert_new: bool,
    pub delete_unmatched: Applies<T>,
}

fn like<'f>(fields: &'f Fields, name: &str) -> Option<&'f FieldRef> {
    let found = Name::loose(name).column(fields.iter().map(|field| field.name().as_str())).ok()?;
    fields.find(found).map(|(_, field)| field)
}

/// A stored column or field, and the one that is given for it. Each has the names that lead to it.
struct Pair<'f> {
    stored: (&'f FieldRef, Vec<String>),
    given: (&'f FieldRef, Vec<String>),
}

impl Pair<'_> {
    /// A struct that is given with only some of its fields keeps the others. None for a value that is given whole.
    fn completed(&self) -> Option<Expr> {
        let ((stored, stored_path), (given, given_path)) = (&self.stored, &self.given);
        let (DataType::Struct(stored), DataType::Struct(given)) = (stored.data_type(), given.data_type()) else {
            return None;
        };
        // A field that the table lacks is refused later, by its name.
        let places: Vec<_> = given.iter().map(|field| like(stored, field.name())).collect::<Option<_>>()?;
        let mut is_whole = true;
        let mut fields = Vec::new();
        for own in stored {
            let stored = (own, [stored_path, std::slice::from_ref(own.name())].concat());
            let value = match places.iter().position(|place| place.name() == own.name()) {
                Some(slot) => {
                    let path = [given_path, std::slice::from_ref(given[slot].name())].concat();
                    let completed = Self { stored, given: (&given[slot], path.clone()) }.completed();
                    is_whole &= completed.is_none();
                    completed.unwrap_or_else(|| field(&path))
                }
                None => {
                    is_whole = false;
                    field(&stored.1)
                }
            };
            fields.push(ast::DictionaryField { key: exact(own.name()), value: value.into() });
        }
        (!is_whole).then_some(Expr::Dictionary(fields))
    }
}

/// What a matched row is given. None if `SET *` says the same.
fn completed_values(stored: &Fields, given: &Fields) -> Option<Vec<Output>> {
    let mut is_whole = true;
    let mut values = Vec::new();
    for given in given {
        let own = like(stored, given.name())?;
        let path = vec!["source".into(), given.name().clone()];
        let pair = Pair { stored: (own, vec!["target".into(), own.name().clone()]), given: (given, path.clone()) };
        let completed = pair.completed();
        is_whole &= completed.is_none();
        values.push(Output { name: own.name().clone(), value: completed.unwrap_or_else(|| field(&path)) });
    }
    (!is_whole).then_some(values)
}

/// A test of the table's columns, of which one may be named as a side of the merge is.
fn on_target(mut test: Expr) -> Expr {
    let _: ControlFlow<()> = ast::visit_expressions_mut(&mut test, |part| {
        let path = match part {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(path) => path,
            _ => &[],
        };
        if path.first().is_some_and(|name| ["target", "source"].contains(&name.value.to_lowercase().as_str())) {
            *part = Expr::CompoundIdentifier([&[exact("target")], path].concat());
        }
        ControlFlow::Continue(())
    });
    test
}

impl Merge<Expr> {
    /// `delete_unmatched` is on the stored columns alone.
    pub fn into_mutation(mut self, stored: &Fields, given: &Fields) -> Result<Mutation> {
        const ALL_CLAUSES: &str = "MERGE INTO stored AS target USING given AS source ON true \
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE";
        let Mutation::Merge(mut merge) = template(ALL_CLAUSES)? else { return Err(wrong_template()) };
        let both = |left: Expr, op, right: Expr| Expr::BinaryOp { left: left.into(), op, right: right.into() };
        let is_equal = |key: String| {
            let [target, source] = [("target", stored), ("source", given)].map(|(side, columns)| {
                field(&[side.into(), like(columns, &key).map_or(&key, |column| column.name()).clone()])
            });
            both(target, ast::BinaryOperator::Eq, source)
        };
        let on = self.keys.into_iter().map(is_equal).reduce(|all, next| both(all, ast::BinaryOperator::And, next));
        *merge.on = on.ok_or_else(|| Error::invalid("a merge needs a column to match rows on"))?;
        self.delete_unmatched = self.delete_unmatched.try_map(|test| Ok(on_target(test.clone())))?;
        merge.clauses.retain_mut(|clause| {
            if let ast::MergeAction::Update(update) = &mut clause.action
                && let Some(values) = completed_values(stored, given)
            {
                update.assignments = values.into_iter().map(assignment).collect();
            }
            let applies = match clause.clause_kind {
                MergeClauseKind::Matched => &self.update_matched,
                MergeClauseKind::NotMatchedBySource => &self.delete_unmatched,
                MergeClauseKind::NotMatched | MergeClauseKind::NotMatchedByTarget => return self.insert_new,
            };
            if let Applies::If(condition) = applies {
                clause.predicate = Some(condition.clone());
            }
            !matches!(applies, Applies::Never)
        });
        Ok(Mutation::Merge(merge))
    }
}
