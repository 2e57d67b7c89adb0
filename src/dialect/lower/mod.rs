//! Builds the logical plan of a statement.
//!
//! Two habits hold throughout. Each of the parser's types is taken apart with all its fields named, and each field is
//! honoured or refused, so a field that an upgrade adds stops the build. And an expression that is needed twice is
//! computed into a column first, never copied.

mod aggregation;
mod asof;
mod calls;
mod expansion;
mod expression;
mod from;
mod grouping;
mod joins;
mod lambdas;
mod literals;
mod lookup;
mod merge;
mod mutation;
mod nodes;
mod ordering;
mod parameter_rows;
mod pivot;
mod query;
mod samples;
mod select;
mod sets;
mod stars;
mod summary;
mod syntax;
mod table_functions;
mod unnest;
mod upsert;
mod views;
mod windows;

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, LogicalPlan};

pub use literals::make_exact;
pub use lookup::KeyLookup;
pub use mutation::{Action, LEADING_COLUMNS};
pub use nodes::{column, columns_of, project};
pub use parameter_rows::check_pairwise;
pub use windows::row_number;

use super::names::{Scope, Visibility};
use super::size::Allowance;
use super::{Context, Input};
use crate::error::{Error, Result};

/// The state of lowering one statement.
pub struct Lowering<'a> {
    context: &'a Context<'a>,
    inputs: &'a [Input],
    /// What a parameter becomes. None leaves it a placeholder.
    parameter: &'a dyn Fn(usize) -> Option<Expr>,
    /// The types that the statement suggests for the parameters that stay placeholders.
    pub parameter_types: HashMap<usize, DataType>,
    /// Many rows of parameters, each with its number as the last column, until they are joined.
    pub parameter_rows: Option<LogicalPlan>,
    /// Their columns from then on.
    parameter_columns: Vec<Expr>,
    /// A change has a `RETURNING` clause, so its query gives the rows that it deletes.
    pub returns_rows: bool,
    /// How many views have been entered so far.
    views_read: usize,
    /// What makes names in the view at hand differ from those around it. Empty outside any.
    view_suffix: String,
    /// By identity.
    common_tables: HashMap<String, query::CommonTable>,
    /// How often each name has been given out.
    names_given: HashMap<String, usize>,
    copies: Allowance,
}

/// The result of a query.
#[derive(Clone)]
pub struct Subplan {
    pub plan: LogicalPlan,
    /// One for each column of the plan.
    columns: Vec<Heading>,
}

/// What an enclosing query calls a column. Unlike the plan's own names, these may repeat.
#[derive(Clone)]
struct Heading {
    name: String,
    visibility: Visibility,
}

/// A FROM clause, or a part of one.
struct Joined {
    plan: LogicalPlan,
    scope: Scope,
}

/// Two items that are about to be joined.
struct Sides {
    left: LogicalPlan,
    right: LogicalPlan,
    /// As they were written.
    tests: Vec<Expr>,
    /// The tests are those of `USING` or `NATURAL`.
    is_by_names: bool,
    /// The join's.
    scope: Scope,
}

impl<'a> Lowering<'a> {
    pub fn new(context: &'a Context<'a>, inputs: &'a [Input], parameter: &'a dyn Fn(usize) -> Option<Expr>) -> Self {
        Self {
            context,
            inputs,
            parameter,
            parameter_types: HashMap::new(),
            parameter_rows: None,
            parameter_columns: Vec::new(),
            returns_rows: false,
            views_read: 0,
            view_suffix: String::new(),
            common_tables: HashMap::new(),
            names_given: HashMap::new(),
            copies: Allowance::of_statement(),
        }
    }

    /// A name that nothing else in the statement's plan has: `wanted` itself the first time.
    fn unique_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_string();
        while let Some(count) = self.names_given.get_mut(&name) {
            *count += 1;
            name = format!("{name}:{count}");
        }
        self.names_given.insert(name.clone(), 1);
        name
    }
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format!("{what} is not supported"))
}

/// Refuses the first of the clauses that is present.
fn refuse_any(clauses: &[(bool, &str)]) -> Result<()> {
    clauses.iter().find(|(is_present, _)| *is_present).map_or(Ok(()), |(_, clause)| Err(unsupported(clause)))
}
