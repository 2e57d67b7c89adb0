//! Models that turn text into vectors, as statements and columns refer to them.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use serde::{Deserialize, Serialize};

use super::FORMAT_VERSION;
use crate::error::{Error, Kind, Result};

/// The models that one statement may call. Each method checks the caller's grant, and may wait for the network.
pub trait Embedder: Send + Sync {
    fn dimensions(&self, model: &str) -> Result<usize>;

    /// A vector of floats for each text. NULL and empty text give NULL.
    fn embed(&self, model: &str, texts: &ArrayRef) -> Result<ArrayRef>;

    /// The same for one text that is part of the statement, so that its ticket holds the vector. None while the
    /// statement is being prepared.
    fn embed_constant(&self, model: &str, text: &str) -> Result<Option<ArrayRef>>;

    fn result_type(&self, model: &str) -> Result<DataType> {
        Ok(DataType::new_fixed_size_list(DataType::Float32, self.dimensions(model)? as i32, true))
    }
}

/// That a model fills a column from the text of another. It is stored as JSON in the column's metadata.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filling {
    format_version: u32,
    pub model: String,
    /// The name of the text column.
    pub source: String,
}

impl Filling {
    pub const KEY: &str = "lancegate:embedding";

    pub fn new(model: String, source: String) -> Self {
        Self { format_version: FORMAT_VERSION, model, source }
    }

    pub fn of(field: &Field) -> Result<Option<Self>> {
        let Some(stored) = field.metadata().get(Self::KEY) else { return Ok(None) };
        match serde_json::from_str::<Self>(stored) {
            Ok(filling) if filling.format_version == FORMAT_VERSION => Ok(Some(filling)),
            _ => {
                let message =
                    format!("'{}' of column '{}' is damaged, or from a later release", Self::KEY, field.name());
                Err(Error::new(Kind::FailedPrecondition, message))
            }
        }
    }

    pub fn mark(&self, mut field: Field) -> Result<Field> {
        let stored = serde_json::to_string(self).map_err(Error::internal)?;
        field.metadata_mut().insert(Self::KEY.into(), stored);
        Ok(field)
    }
}
