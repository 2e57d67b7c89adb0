//! A view, whose query is lowered in its place. It sees its own relations, and nothing of the statement around it.

use std::mem::{replace, take};

use super::{Lowering, Subplan, Visibility, make_exact};
use crate::dialect::BoundView;
use crate::error::{Error, Kind, Result};

/// Views that each read the next one twice would double at every step.
const MOST_VIEWS_READ: usize = 1100;

impl<'a> Lowering<'a> {
    pub(super) fn view(&mut self, view: &'a BoundView) -> Result<Subplan> {
        self.views_read += 1;
        if self.views_read > MOST_VIEWS_READ {
            return Err(Error::new(Kind::LimitExceeded, format!("the statement reads over {MOST_VIEWS_READ} views")));
        }
        let mut statement = view.query.clone();
        make_exact(|visitor| statement.visit_trees(visitor));
        let query = statement.into_query().ok_or_else(|| Error::invalid("a view must be a query"))?;

        let inputs = replace(&mut self.inputs, &view.inputs);
        let common_tables = take(&mut self.common_tables);
        let suffix = replace(&mut self.view_suffix, format!(" of view {}", self.views_read));
        let rows = self.query(query, None);
        self.inputs = inputs;
        self.common_tables = common_tables;
        self.view_suffix = suffix;

        let mut rows = rows?;
        if view.columns.len() > rows.columns.len() {
            let message = format!("{} names are given for {} columns", view.columns.len(), rows.columns.len());
            return Err(Error::invalid(message));
        }
        for (column, name) in rows.columns.iter_mut().zip(&view.columns) {
            column.name = name.clone();
            column.visibility = Visibility::Everywhere;
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(twice) = rows.columns.iter().find(|column| !seen.insert(&column.name)) {
            return Err(Error::invalid(format!("it has the column '{}' twice; rename one with AS", twice.name)));
        }
        Ok(rows)
    }
}
