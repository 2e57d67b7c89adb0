//! Fits given columns to a table's: by name, with defaults for what is missing, and converted without loss.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::physical_plan::PhysicalExpr;

use super::filled::{self, Filled};
use crate::dialect::{Context, WriteBounds};
use crate::error::{Error, Result};
use crate::model::time::Zone;
use crate::model::types::{conform, fixed_width, names, rewrite_types, without_views};
use crate::model::{Embedder, Filling, Name, json, lossless, marks};
use crate::sql::parse_default;

/// Which of a table's columns each given column fills.
#[derive(Clone)]
pub struct Columns {
    schema: SchemaRef,
    pub targets: Vec<usize>,
    zone: Zone,
    filled: Vec<Filled>,
    /// For each of the table's columns. One that is given has none.
    defaults: Vec<Option<Arc<dyn PhysicalExpr>>>,
    embedder: Arc<dyn Embedder>,
    /// None unless a policy bounds the caller.
    bounds: Option<Arc<WriteBounds>>,
}

/// The names of the columns that the caller may give values for.
fn open_names<'a>(schema: &'a Schema, context: &Context<'_>) -> Vec<&'a str> {
    let bounds = context.policies.writes.get();
    names(schema).filter(|name| bounds.is_none_or(|bounds| !bounds.hides(name))).collect()
}

impl Columns {
    fn new(schema: &SchemaRef, targets: Vec<usize>, context: &Context<'_>) -> Result<Self> {
        let filled = filled::columns_of(schema)?;
        let default = |(position, field): (usize, &FieldRef)| {
            if targets.contains(&position) { Ok(None) } else { default_value(field, context) }
        };
        Ok(Self {
            defaults: schema.fields().iter().enumerate().map(default).collect::<Result<_>>()?,
            schema: schema.clone(),
            targets,
            zone: context.zone.clone(),
            filled,
            embedder: context.embedder.clone(),
            bounds: context.policies.writes.get().cloned(),
        })
    }

    pub fn named(schema: &SchemaRef, given: &[Name], context: &Context<'_>) -> Result<Self> {
        let open = open_names(schema, context);
        let position = |name: &Name| Ok(schema.index_of(name.column(open.iter().copied())?)?);
        let targets = given.iter().map(position).collect::<Result<Vec<_>>>()?;
        let mut seen = HashSet::new();
        match targets.iter().find(|target| !seen.insert(**target)) {
            Some(twice) => Err(Error::invalid(format!("column '{}' is given twice", schema.field(*twice).name()))),
            None => Self::new(schema, targets, context),
        }
    }

    /// By the names in `source`.
    pub fn like(schema: &SchemaRef, source: &[FieldRef], context: &Context<'_>) -> Result<Self> {
        Self::named(schema, &source.iter().map(|field| Name::loose(field.name())).collect::<Vec<_>>(), context)
    }

    /// The table's columns in order, for so many values. Those that a model fills may all be left out.
    pub fn in_order(schema: &SchemaRef, given: usize, context: &Context<'_>) -> Result<Self> {
        let open: HashSet<_> = open_names(schema, context).into_iter().collect();
        let positions =
            (0..schema.fields().len()).filter(|column| open.contains(schema.field(*column).name().as_str()));
        let mut all = Self::new(schema, positions.collect(), context)?;
        if given == 0 {
            return Self::new(schema, Vec::new(), context);
        }
        if given < all.targets.len() {
            all.targets.retain(|target| all.filled.iter().all(|filled| filled.position != *target));
        }
        Ok(all)
    }

    fn is_filled_again(&self, filled: &Filled) -> bool {
        self.targets.contains(&filled.source) || self.targets.contains(&filled.position)
    }

    /// The columns that an update gives new values.
    pub fn changed(&self) -> Vec<usize> {
        let filled = self.filled.iter().filter(|filled| self.is_filled_again(filled));
        self.targets.iter().copied().chain(filled.map(|filled| filled.position)).collect()
    }

    pub fn check_count(&self, given: usize) -> Result<()> {
        if given == self.targets.len() {
            Ok(())
        } else {
            Err(Error::invalid(format!(
                "{given} values are given for {} columns; list the columns that they are for",
                self.targets.len()
            )))
        }
    }

    /// The bytes of the NULLs that a row gets in the columns which are not given.
    pub fn unfilled_width(&self) -> usize {
        let given: HashSet<_> = self.targets.iter().collect();
        let unfilled = self.schema.fields().iter().enumerate().filter(|(position, _)| !given.contains(position));
        unfilled.map(|(_, field)| fixed_width(field.data_type()).unwrap_or(8)).fold(0, usize::saturating_add)
    }

    pub fn field(&self, given: usize) -> &Field {
        self.schema.field(self.targets[given])
    }

    /// The values of the nth given column, in its target's type.
    pub fn convert(&self, given: usize, values: &ArrayRef) -> Result<ArrayRef> {
        self.stored(self.field(given), values)
    }

    fn stored(&self, field: &Field, values: &ArrayRef) -> Result<ArrayRef> {
        let converted = lossless::convert_in(values, field.data_type(), &self.zone).and_then(|converted| {
            if field.metadata().contains_key(marks::UUID) {
                marks::canonical_uuids(&converted)
            } else {
                check_json(field, converted)
            }
        });
        converted.map_err(|error| error.context(format_args!("column '{}'", field.name())))
    }

    fn default(&self, position: usize, count: usize) -> Result<ArrayRef> {
        let field = self.schema.field(position);
        let Some(value) = &self.defaults[position] else { return Ok(new_null_array(field.data_type(), count)) };
        let no_columns = conform(&[], count, &Schema::empty().into())?;
        self.stored(field, &value.evaluate(&no_columns)?.into_array(count)?)
    }

    /// Whole rows. A column that is not given keeps its value in `old`, or else gets its default, unless a model fills it.
    pub fn rows(&self, given: &[ArrayRef], count: usize, old: Option<&[ArrayRef]>) -> Result<RecordBatch> {
        let slot_of = |position: usize| self.targets.iter().position(|target| *target == position);
        let column = |position: usize| match (slot_of(position), old) {
            (Some(slot), _) => self.convert(slot, &given[slot]),
            (None, Some(old)) => Ok(old[position].clone()),
            (None, None) => self.default(position, count),
        };
        let mut columns = (0..self.schema.fields().len()).map(column).collect::<Result<Vec<_>>>()?;
        for filled in &self.filled {
            let field = self.schema.field(filled.position);
            if slot_of(filled.position).is_some() && columns[filled.position].null_count() < count {
                let message = format!("a model fills column '{}'; leave it out, or give NULL or DEFAULT", field.name());
                return Err(Error::invalid(message));
            }
            if old.is_none() || self.is_filled_again(filled) {
                columns[filled.position] = filled.vectors(self.embedder.as_ref(), &columns[filled.source], field)?;
            }
        }
        for (field, values) in self.schema.fields().iter().zip(&columns) {
            if !field.is_nullable() && values.logical_null_count() > 0 {
                if self.bounds.as_ref().is_some_and(|bounds| bounds.hides(field.name())) {
                    return Err(Error::denied("a new row of this table needs a value that your roles cannot give"));
                }
                let message =
                    format!("column '{}' is NOT NULL, and a row gives it the value NULL or none", field.name());
                return Err(Error::invalid(message));
            }
        }
        let rows = conform(&columns, count, &self.schema)?;
        if let Some(bounds) = &self.bounds {
            let gives_key =
                old.is_none() || self.targets.iter().any(|column| marks::is_key(self.schema.field(*column)));
            bounds.check(&rows, gives_key)?;
        }
        Ok(rows)
    }
}

/// None if the column has no default.
pub fn default_value(field: &Field, context: &Context<'_>) -> Result<Option<Arc<dyn PhysicalExpr>>> {
    let compile = |text: String| context.compiled(&parse_default(&text)?, &Schema::empty().into());
    let value = marks::default_of(field)?.map(compile).transpose();
    value.map_err(|error| error.context(format_args!("the default of column '{}'", field.name())))
}

/// Refuses a default that its column cannot hold.
pub fn check_default(field: &Field, context: &Context<'_>) -> Result<()> {
    if marks::default_of(field)?.is_none() {
        return Ok(());
    }
    if field.metadata().contains_key(Filling::KEY) {
        return Err(Error::invalid(format!("a model fills column '{}', so it takes no default", field.name())));
    }
    Columns::named(&Schema::new(vec![field.clone()]).into(), &[], context)?.default(0, 1).map(drop)
}

fn check_json(field: &Field, values: ArrayRef) -> Result<ArrayRef> {
    let texts = values.as_string_opt::<i32>().filter(|_| lance_arrow::json::is_arrow_json_field(field));
    texts.into_iter().flatten().flatten().try_for_each(json::check_depth)?;
    match texts
        .into_iter()
        .flatten()
        .flatten()
        .find(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_err())
    {
        Some(text) => Err(Error::invalid(format!("the value '{text:.100}' is not JSON"))),
        None => Ok(values),
    }
}

pub fn check_column_name(name: &str) -> Result<()> {
    if name.is_empty() || name.contains(['.', '`']) || lance_core::is_system_column(name) {
        return Err(Error::invalid(format!(
            "{name:?} cannot name a column: it is empty, reserved, or has a dot or backtick; give it another name with AS"
        )));
    }
    Ok(())
}

/// The columns of a new table, in types that Lance stores.
pub fn new_table_schema(given: &Schema) -> Result<SchemaRef> {
    let mut seen = HashSet::new();
    for name in names(given) {
        check_column_name(name)?;
        if !seen.insert(name) {
            return Err(Error::invalid(format!("column '{name}' is given twice")));
        }
    }
    if seen.is_empty() {
        return Err(Error::invalid("a table needs at least one column"));
    }
    let mut schema = rewrite_types(given, without_views);
    schema.metadata.retain(|key, _| !key.starts_with("lance."));
    for field in schema.fields() {
        let is_stored = |part: Field| match part.data_type() {
            DataType::Union(..) | DataType::Interval(_) => false,
            // Lance writes it, and then takes the columns after it for others.
            DataType::Struct(fields) => !fields.is_empty(),
            // Lance accepts the schema, and its encoder then panics.
            DataType::FixedSizeList(item, _) => {
                !item.data_type().is_string() && !matches!(item.data_type(), DataType::Binary | DataType::LargeBinary)
            }
            _ => true,
        };
        let all_stored = std::cell::Cell::new(true);
        crate::model::types::rewrite_field(field, &|part| {
            all_stored.set(all_stored.get() && is_stored(part.clone()));
            part
        });
        if !all_stored.get() || lance_core::datatypes::Field::try_from(field.as_ref()).is_err() {
            return Err(Error::invalid(format!(
                "column '{}' has the type {}, which Lance cannot store",
                field.name(),
                field.data_type()
            )));
        }
    }
    Ok(schema.into())
}
