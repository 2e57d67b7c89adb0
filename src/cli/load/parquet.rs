//! Reads Parquet files. The first to give a column a type decides it.

use arrow::datatypes::{Field, Schema};
use indicatif::ProgressBar;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::files::{File, Reader, Sink};
use crate::error::Result;
use crate::model::files::batch_rows;
use crate::model::marks::as_copied;

/// The columns of some files.
pub struct Parquet(Schema);

fn open(file: &File) -> Result<ParquetRecordBatchReaderBuilder<std::fs::File>> {
    Ok(ParquetRecordBatchReaderBuilder::try_new(file.open()?)?)
}

impl Parquet {
    pub fn survey(files: &[File]) -> Result<Self> {
        let mut fields: Vec<Field> = Vec::new();
        for file in files {
            let opened = open(file).map_err(|error| file.blame(error))?;
            if fields.is_empty() {
                fields.extend(opened.schema().fields().iter().map(|field| as_copied(field)));
            }
            for field in fields.iter_mut().filter(|field| field.data_type().is_null()) {
                if let Ok(typed) = opened.schema().field_with_name(field.name()) {
                    *field = as_copied(typed);
                }
            }
        }
        Ok(Self(Schema::new(fields)))
    }
}

impl Reader for Parquet {
    fn schema(&self, _: bool) -> Schema {
        self.0.clone()
    }

    fn read(&self, file: &File, _: bool, bar: &ProgressBar, sink: &mut Sink<'_>) -> Result<()> {
        let opened = open(file)?;
        let bytes_per_row = file.bytes as f64 / opened.metadata().file_metadata().num_rows().max(1) as f64;
        let rows = batch_rows(opened.metadata());
        for batch in opened.with_batch_size(rows).build()? {
            let batch = batch?;
            bar.inc((bytes_per_row * batch.num_rows() as f64) as u64);
            sink(batch)?;
        }
        Ok(())
    }
}
