//! A SELECT's outputs, as the clauses after it name them.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::{Attribute, Reference};
use crate::error::{Error, Result};
use crate::model::Name;

const STAND_IN: &str = "#output ";

/// One column of a select list.
#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub value: Expr,
}

/// What a name means if both a column and an output have it.
#[derive(Clone, Copy)]
pub enum Precedence<'a> {
    Column,
    /// After grouping, only these columns are left.
    Grouped(&'a HashSet<Column>),
}

/// In an expression, a column of its own stands in for an output, so that the output is computed once.
#[derive(Clone, Copy)]
pub struct Outputs<'a> {
    pub all: &'a [Output],
    pub precedence: Precedence<'a>,
}

impl Output {
    pub fn stand_in(position: usize) -> Expr {
        Expr::Column(Column::new_unqualified(format!("{STAND_IN}{position}")))
    }

    /// The position of the output that `expr` stands in for.
    pub fn position(expr: &Expr) -> Option<usize> {
        let column = expr.try_as_col().filter(|column| column.relation.is_none())?;
        column.name.strip_prefix(STAND_IN)?.parse().ok()
    }

    /// Replaces each stand-in by its output's value.
    pub fn written_out(expr: Expr, outputs: &[Self]) -> Result<Expr> {
        let replace = |part: Expr| match Self::position(&part).and_then(|position| outputs.get(position)) {
            Some(output) => Ok(Transformed::yes(output.value.clone())),
            None => Ok(Transformed::no(part)),
        };
        Ok(expr.transform_up(replace).data()?)
    }

    /// `input`, with the stand-ins of the computed outputs.
    pub fn schema(outputs: &[Self], input: &DFSchema) -> Result<DFSchema> {
        let computed = outputs.iter().enumerate().filter(|(_, output)| output.value.try_as_col().is_none());
        let field = |(position, output): (usize, &Self)| {
            Ok(Field::new(format!("{STAND_IN}{position}"), output.value.get_type(input)?, true))
        };
        let fields = computed.map(field).collect::<Result<Vec<_>>>()?;
        Ok(input.join(&DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?)?)
    }
}

impl Outputs<'_> {
    /// How an expression refers to the output at this position.
    pub fn at(&self, position: usize) -> Expr {
        match &self.all[position].value {
            column @ Expr::Column(_) => column.clone(),
            _ => Output::stand_in(position),
        }
    }

    pub fn named(&self, name: &Name) -> Result<Option<usize>> {
        let spelling = name.pick(self.all.iter().map(|output| output.name.as_str()))?;
        let mut named = (0..self.all.len()).filter(|position| Some(self.all[*position].name.as_str()) == spelling);
        let Some(first) = named.next() else { return Ok(None) };
        match named.find(|other| self.all[*other].value != self.all[first].value) {
            Some(second) => Err(Error::invalid(format!(
                "'{name}' is ambiguous: it could be output {} or output {}; qualify it, or use aliases",
                first + 1,
                second + 1
            ))),
            None => Ok(Some(first)),
        }
    }

    /// The output that a name means, given what it means among the columns.
    pub(super) fn instead_of(&self, column: &Result<Option<&Attribute>>, name: &Name) -> Result<Option<Reference>> {
        let column_wins = match (column, self.precedence) {
            (Ok(None), _) | (Err(_), Precedence::Grouped(_)) => false,
            (Ok(Some(column)), Precedence::Grouped(keys)) => {
                column.value.column_refs().into_iter().all(|used| keys.contains(used))
            }
            (_, Precedence::Column) => true,
        };
        if column_wins {
            return Ok(None);
        }
        Ok(self.named(name)?.map(|position| {
            let name = &self.all[position].name;
            Reference { value: self.at(position), label: name.clone(), column: Some(name.clone()) }
        }))
    }
}
