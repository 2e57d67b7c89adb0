//! The columns that a model fills from the text of another.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema};

use crate::dialect::Context;
use crate::error::{Error, Kind, Result};
use crate::model::types::names;
use crate::model::{Embedder, Filling, lossless};
use crate::sql::{ColumnDefinition, EmbedCall};

/// One such column of a table.
#[derive(Clone)]
pub struct Filled {
    pub position: usize,
    pub source: usize,
    model: String,
}

fn check_type(field: &Field, model: &str, embedder: &dyn Embedder, kind: Kind) -> Result<()> {
    let dimensions = embedder.dimensions(model)?;
    match field.data_type() {
        DataType::FixedSizeList(item, length) if item.data_type().is_floating() && *length as usize == dimensions => {
            Ok(())
        }
        _ => Err(Error::new(
            kind,
            format!("column '{}' must be FLOAT[{dimensions}] for the model '{model}'", field.name()),
        )),
    }
}

impl Filled {
    pub fn vectors(&self, embedder: &dyn Embedder, texts: &ArrayRef, field: &Field) -> Result<ArrayRef> {
        check_type(field, &self.model, embedder, Kind::FailedPrecondition)?;
        lossless::convert(&embedder.embed(&self.model, texts)?, field.data_type())
    }
}

pub fn columns_of(schema: &Schema) -> Result<Vec<Filled>> {
    let mut all = Vec::new();
    for (position, field) in schema.fields().iter().enumerate() {
        let Some(Filling { model, source, .. }) = Filling::of(field)? else { continue };
        let Some((source, _)) = schema.fields().find(&source).filter(|(_, text)| text.data_type().is_string()) else {
            let message = format!("column '{}' is filled from the text column '{source}', which is gone", field.name());
            return Err(Error::new(Kind::FailedPrecondition, message));
        };
        all.push(Filled { position, source, model });
    }
    Ok(all)
}

/// The fields of new columns, which come after those of `earlier`.
pub fn declared(earlier: &Schema, columns: &[ColumnDefinition], context: &Context<'_>) -> Result<Vec<Field>> {
    let mut fields = columns.iter().map(|column| context.field(column)).collect::<Result<Vec<_>>>()?;
    let all: Vec<_> = earlier.fields().iter().map(|field| field.as_ref().clone()).chain(fields.clone()).collect();
    let all = Schema::new(all);
    for (column, field) in columns.iter().zip(&mut fields) {
        if let Some(EmbedCall { model, source }) = &column.filled_by {
            check_type(field, model, context.embedder.as_ref(), Kind::InvalidArgument)?;
            let source = all.field_with_name(source.column(names(&all))?)?;
            if !source.data_type().is_string() {
                return Err(Error::invalid(format!("embed takes a text column, and '{}' is none", source.name())));
            }
            *field = Filling::new(model.clone(), source.name().clone()).mark(field.clone())?;
        }
    }
    Ok(fields)
}

/// Refuses to take a name away from a text column that another is filled from, unless that one goes too.
pub fn check_not_needed(schema: &Schema, leaving: &[&str]) -> Result<()> {
    for field in schema.fields().iter().filter(|field| !leaving.contains(&field.name().as_str())) {
        if let Some(Filling { source, .. }) =
            Filling::of(field)?.filter(|filling| leaving.contains(&filling.source.as_str()))
        {
            let message = format!("column '{}' is filled from '{source}'; drop that column first", field.name());
            return Err(Error::new(Kind::FailedPrecondition, message));
        }
    }
    Ok(())
}
