//! Fits a caller's policies to one snapshot. They name the columns of the latest version of `main`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Expr, cast, lit};
use datafusion::physical_expr::create_physical_expr;
use lance_core::datatypes::Field;

use super::binder::Binder;
use super::values::scalar_of;
use crate::auth::{Permit, Policy};
use crate::clock::{Clock, SystemClock};
use crate::dialect::WriteBounds;
use crate::error::{Error, Result};
use crate::model::time::Zone;
use crate::model::types::{always_fits, names};
use crate::model::{Name, marks};
use crate::read::{Layout, Mask, Portion, Restriction};
use crate::snapshot::Snapshot;
use crate::sql::RowCondition;

/// What one role gives of a snapshot.
struct Fitted {
    /// None is all rows.
    rows: Option<Expr>,
    hidden: BTreeSet<String>,
}

/// The rows that any of these roles gives. None is all rows.
fn rows_of_any<'a>(roles: impl Iterator<Item = &'a Fitted>) -> Option<Expr> {
    let tests: Vec<Expr> = roles.map(|role| role.rows.clone()).collect::<Option<_>>()?;
    Some(tests.into_iter().reduce(Expr::or).unwrap_or(lit(false)))
}

/// The stored names of the columns that a policy hides in the latest version.
fn hidden_at_head(policy: &Policy, head: &Snapshot) -> Result<BTreeSet<String>> {
    let schema = Layout::of(head).schema.clone();
    policy.hide.iter().map(|name| Ok(Name::loose(name).column(names(&schema))?.to_string())).collect()
}

/// The caller is not told why, since that would show the policy's columns.
fn unfit(table: &Snapshot) -> Error {
    Error::denied(format!("your policy on {} does not fit that table; the server's log says why", table.table().name))
}

/// For listings: the latest version, without the columns that all the permit's roles hide.
pub fn listed(permit: &Permit, head: Snapshot) -> Result<Snapshot> {
    if permit.policies().is_empty() {
        return Ok(head);
    }
    let each = permit.policies().iter().filter_map(|policy| hidden_at_head(policy, &head).ok());
    let hidden = each.reduce(|all, next| &all & &next).ok_or_else(|| unfit(&head))?;
    Ok(head.without(&Vec::from_iter(hidden)))
}

/// The column of another version that stands for one of the latest.
#[derive(Clone, Copy)]
enum Counterpart<'a> {
    /// Perhaps under another name.
    Same(&'a Field),
    /// One of its name, as after a change of type.
    ByName(&'a Field),
    /// It has none, or the versions that would tell are gone.
    Unknown,
}

/// Follows columns from the latest version of `main` to another.
struct Versions<'a> {
    head: &'a Snapshot,
    other: &'a Snapshot,
}

impl<'a> Versions<'a> {
    fn fields(snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Field> {
        snapshot.dataset().schema().fields.iter()
    }

    fn named(snapshot: &'a Snapshot, name: &str) -> Option<&'a Field> {
        Self::fields(snapshot).find(|field| field.name == name)
    }

    /// What the other version has for the latest one's column.
    async fn counterpart(&self, name: &str) -> Result<Counterpart<'a>> {
        let column = Self::named(self.head, name).ok_or_else(|| Error::no_column(name, ""))?;
        let same_name = Self::named(self.other, name);
        let Some(same_id) = Self::fields(self.other).find(|field| field.id == column.id) else {
            return Ok(same_name.map_or(Counterpart::Unknown, Counterpart::ByName));
        };
        if same_id.name == name {
            return Ok(Counterpart::Same(same_id));
        }
        Ok(match self.other.has_column_of(self.head, column.id).await? {
            Some(true) => Counterpart::Same(same_id),
            Some(false) => same_name.map_or(Counterpart::Unknown, Counterpart::ByName),
            None => Counterpart::Unknown,
        })
    }

    /// The latest version's column, as a value of the other's rows.
    async fn value(&self, name: &str) -> Result<Expr> {
        let lacks = || Error::invalid(format!("{:?} lacks column '{name}', or has it in another type", self.other));
        let (Counterpart::Same(found) | Counterpart::ByName(found)) = self.counterpart(name).await? else {
            return Err(lacks());
        };
        let wanted = Self::named(self.head, name).ok_or_else(lacks)?.data_type();
        let own = found.data_type();
        let column = Expr::from(Column::new_unqualified(&found.name));
        if own == wanted {
            return Ok(column);
        }
        let is_widened = wanted.is_integer() && always_fits(&own, &wanted);
        if is_widened { Ok(cast(column, wanted)) } else { Err(lacks()) }
    }

    async fn condition(&self, test: Expr) -> Result<Expr> {
        let mut values = HashMap::new();
        for Column { name, .. } in test.column_refs() {
            values.insert(name.clone(), self.value(name).await?);
        }
        let replace = |part: Expr| {
            let found = part.try_as_col().and_then(|column| values.get(&column.name));
            Ok(found.map_or(Transformed::no(part), |value| Transformed::yes(value.clone())))
        };
        Ok(test.transform_up(replace).data()?)
    }

    /// Whether the latest version surely has this column of the other, under any name.
    async fn is_known(&self, field: &Field) -> Result<bool> {
        if Self::named(self.head, &field.name).is_some() {
            return Ok(true);
        }
        let has_id = Self::fields(self.head).any(|known| known.id == field.id);
        Ok(has_id && self.other.has_column_of(self.head, field.id).await? == Some(true))
    }

    async fn hidden(&self, at_head: BTreeSet<String>) -> Result<BTreeSet<String>> {
        let mut hidden = BTreeSet::new();
        for name in at_head {
            let found = self.counterpart(&name).await?;
            let own_id = Self::named(self.head, &name).map(|own| own.id);
            for field in Self::fields(self.other) {
                // If it cannot be followed, it may be any column that the latest version does not know.
                let may_be_it = match found {
                    Counterpart::Same(same) => same.id == field.id,
                    Counterpart::ByName(_) => !self.is_known(field).await?,
                    Counterpart::Unknown => Self::named(self.head, &field.name).is_none() || own_id == Some(field.id),
                };
                if may_be_it || Name::loose(&name).matches(&field.name) {
                    hidden.insert(field.name.clone());
                }
            }
        }
        Ok(hidden)
    }
}

impl Binder<'_> {
    /// On the latest version's columns. Neither the session's zone nor a ticket's `now()` has a say in it.
    fn row_test(&self, text: &str, head: &Snapshot) -> Result<Expr> {
        let RowCondition { test, claims } = RowCondition::parse(text)?;
        let values = claims.iter().map(|name| self.call.principal.claim(name)).collect::<Option<Vec<_>>>();
        let Some(values) = values else { return Ok(lit(false)) };
        let values = values.into_iter().map(scalar_of).collect::<Result<Vec<_>>>()?;
        let utc = Zone::default();
        let mut context =
            self.sources.planner.context(&utc, SystemClock.now_nanos(), Some(&values), self.context.embedder.clone());
        context.names.user = self.call.principal.name().into();
        context.row_condition(test, &Layout::of(head).schema)
    }

    async fn fit(&self, policy: &Policy, versions: &Versions<'_>) -> Result<Fitted> {
        let tests = policy.rows.iter().map(|text| self.row_test(text, versions.head)).collect::<Result<Vec<_>>>()?;
        let rows = match tests.into_iter().reduce(Expr::and) {
            Some(test) => Some(versions.condition(test).await?),
            None => None,
        };
        Ok(Fitted { rows, hidden: versions.hidden(hidden_at_head(policy, versions.head)?).await? })
    }

    /// A role whose policy does not fit gives nothing. At least one remains.
    async fn fitted(&self, permit: &Permit, snapshot: &Snapshot) -> Result<Vec<Fitted>> {
        let head = self.main_head(&snapshot.timeline).await?;
        let mut roles = Vec::new();
        for policy in permit.policies() {
            match self.fit(policy, &Versions { head: &head, other: snapshot }).await {
                Ok(fitted) => roles.push(fitted),
                Err(error) if error.kind().is_passing() => return Err(error),
                Err(error) => {
                    let (query_id, role) = (&self.call.query_id, &policy.role);
                    let (table, error) = (snapshot.table().name.to_string(), error.in_full());
                    tracing::warn!(
                        query_id,
                        role,
                        table,
                        error,
                        "a policy does not fit its table, so it gives nothing"
                    );
                }
            }
        }
        if roles.is_empty() { Err(unfit(snapshot)) } else { Ok(roles) }
    }

    /// A value is shown if one role allows both its row and its column.
    pub async fn portion_of(&self, permit: &Permit, whole: Snapshot) -> Result<Portion> {
        if permit.policies().is_empty() {
            return Ok(Portion { whole, restriction: None });
        }
        self.context.policies.note_part();
        let roles = Box::pin(self.fitted(permit, &whole)).await?;
        let mut hidden = Vec::new();
        let mut masks = Vec::new();
        for column in BTreeSet::from_iter(roles.iter().flat_map(|role| &role.hidden)) {
            let showing: Vec<_> = roles.iter().filter(|role| !role.hidden.contains(column)).collect();
            if showing.is_empty() {
                hidden.push(column.clone());
            } else if let Some(shown_if) = rows_of_any(showing.into_iter()) {
                masks.push(Mask { column: column.clone(), shown_if });
            }
        }
        let schema = Layout::of(&whole).schema.clone();
        if schema.fields().iter().any(|field| marks::is_key(field) && hidden.contains(field.name())) {
            self.context.policies.note_hidden_key();
        }
        let restriction =
            Restriction { rows: rows_of_any(roles.iter()), hidden, masks, salt: self.call.principal.salt() };
        Ok(Portion { whole, restriction: Some(restriction.into()) })
    }

    /// From now on, the statement's writes go by the permit's policies. A column that any of them hides is closed.
    pub async fn bound_writes(&self, permit: &Permit, head: &Snapshot) -> Result<()> {
        if permit.policies().is_empty() {
            return Ok(());
        }
        let roles = Box::pin(self.fitted(permit, head)).await?;
        let schema = Layout::of(head).schema.clone();
        let rows = rows_of_any(roles.iter());
        let key: Vec<_> = marks::key_columns(&schema).into_iter().map(|column| schema.field(column).name()).collect();
        let is_keyed = !head.dataset().schema().unenforced_primary_key().is_empty();
        let keeps_to_own_rows = rows.iter().flat_map(Expr::column_refs).all(|column| key.contains(&&column.name));
        let hides_key = roles.iter().any(|role| key.iter().any(|column| role.hidden.contains(*column)));
        let may_give_keys = !is_keyed || (keeps_to_own_rows && !hides_key);
        let columns = DFSchema::try_from(schema.clone())?;
        let rows = rows.map(|test| create_physical_expr(&test, &columns, &ExecutionProps::new())).transpose()?;
        let hidden = roles.into_iter().flat_map(|role| role.hidden).collect();
        self.context.policies.writes.get_or_init(|| Arc::new(WriteBounds { rows, hidden, may_give_keys }));
        Ok(())
    }
}
