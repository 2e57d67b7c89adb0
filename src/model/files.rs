//! What reading a set of data files takes, on the server and in `lancegate load` alike.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use percent_encoding::percent_decode_str;

use super::lossless;
use super::types::{conform, names};
use crate::error::{Error, Result};

/// What Hive and Spark call the folder of NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
const BATCH_BYTES: i64 = 2 << 20;

/// Whether a file below a folder is its writer's note, as `_SUCCESS` is, and no data.
pub fn is_hidden(relative_path: &str) -> bool {
    relative_path.split('/').any(|part| part.starts_with(['.', '_']) && !part.contains('='))
}

/// A Delta table's folder also holds the files of rows that are deleted.
pub fn check_no_delta_log(relative_path: &str) -> Result<()> {
    if relative_path.split('/').any(|part| part == "_delta_log") {
        return Err(Error::unsupported("the folder is a Delta table, whose files are not its rows; export it first"));
    }
    Ok(())
}

/// So many rows make a batch of a few megabytes.
pub fn batch_rows(file: &parquet::file::metadata::ParquetMetaData) -> usize {
    let widths = file.row_groups().iter().map(|group| group.total_byte_size() / group.num_rows().max(1));
    (BATCH_BYTES / widths.max().unwrap_or(1).max(1)).clamp(1, 8192) as usize
}

pub fn is_plain_integer(text: &str) -> bool {
    text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
}

/// The columns that a file's folders give it, as `year=2024/` does. None is NULL.
#[derive(Clone, Debug, Default)]
pub struct Partition(Vec<(String, Option<String>)>);

impl Partition {
    pub fn of(relative_path: &str) -> Self {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = relative_path.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
        let mut pairs: Vec<_> =
            pairs.map(|(name, value)| (decoded(name), (value != NULL_FOLDER).then(|| decoded(value)))).collect();
        pairs.reverse();
        Self(pairs)
    }

    fn value(&self, column: &str) -> Option<Option<&str>> {
        self.0.iter().find(|(name, _)| name == column).map(|(_, value)| value.as_deref())
    }

    /// `schema` with the columns of these folders after its own.
    pub fn extend<'a>(schema: &Schema, all: impl Iterator<Item = &'a Self> + Clone) -> Schema {
        let mut fields = schema.fields().to_vec();
        for (name, _) in all.clone().flat_map(|partition| &partition.0) {
            if fields.iter().all(|field| field.name() != name) {
                let is_number = all.clone().filter_map(|partition| partition.value(name)?).all(is_plain_integer);
                fields.push(Field::new(name, if is_number { DataType::Int64 } else { DataType::Utf8 }, true).into());
            }
        }
        Schema::new(fields)
    }

    /// Refuses a file whose columns, with those of its folders, are not those of `wanted`.
    pub fn check_columns(&self, file: &Schema, wanted: &Schema) -> Result<()> {
        let own: BTreeSet<_> = names(file).chain(self.0.iter().map(|(name, _)| name.as_str())).collect();
        match own.symmetric_difference(&names(wanted).collect()).next() {
            Some(odd) => Err(Error::invalid(format!("the column '{odd}' is in only some of the files"))),
            None => Ok(()),
        }
    }

    /// The columns of `wanted`, found by name and converted without loss.
    pub fn fitted(&self, batch: &RecordBatch, wanted: &SchemaRef) -> Result<RecordBatch> {
        let column = |field: &Arc<Field>| {
            let repeated = |value| Arc::new(StringArray::from(vec![value; batch.num_rows()])) as _;
            let values = batch.column_by_name(field.name()).cloned();
            let values = values.unwrap_or_else(|| repeated(self.value(field.name()).flatten()));
            lossless::convert(&values, field.data_type())
                .map_err(|error| error.context(format_args!("column '{}'", field.name())))
        };
        conform(&wanted.fields().iter().map(column).collect::<Result<Vec<_>>>()?, batch.num_rows(), wanted)
    }
}
