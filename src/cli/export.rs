//! `lancegate sql --output`: one result into a file, which appears whole or not at all.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use tempfile::NamedTempFile;

use super::output::{Format, Printer};
use crate::error::{Error, Result};
use crate::model::ParquetEncoder;

enum Encoder {
    Parquet(Box<ParquetEncoder>),
    Text(Printer<File>),
}

/// A file that is being written under another name.
pub struct Export {
    path: PathBuf,
    format: Format,
    file: NamedTempFile,
    /// None until a statement gives rows.
    encoder: Option<Encoder>,
}

fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::invalid(format!("cannot write {}: {}", path.display(), error.kind()))
}

impl Export {
    pub fn new(path: PathBuf, format: Option<Format>) -> Result<Self> {
        let format = format.or(Format::of_file(&path)).ok_or_else(|| {
            Error::invalid("the output's name ends in none of .parquet, .csv and .jsonl; give --format")
        })?;
        if path.exists() && !path.is_file() {
            return Err(Error::invalid(format!("{} is no plain file; --output takes one", path.display())));
        }
        let folder = std::path::absolute(&path)?.parent().map(Path::to_path_buf).unwrap_or_default();
        let file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder);
        Ok(Self { file: file.map_err(unwritable(&path))?, path, format, encoder: None })
    }

    pub fn begin(&mut self, schema: Schema) -> Result<()> {
        if self.encoder.is_some() {
            return Err(Error::invalid("--output takes one result, and this is a second; nothing was written"));
        }
        self.encoder = Some(match self.format {
            Format::Parquet => Encoder::Parquet(ParquetEncoder::new(&schema)?.into()),
            text => Encoder::Text(Printer::new(text, schema, self.file.as_file().try_clone()?)),
        });
        Ok(())
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let written = match &mut self.encoder {
            Some(Encoder::Parquet(encoder)) => self.file.write_all(&encoder.write(batch)?),
            Some(Encoder::Text(printer)) => printer.print(batch)?,
            None => return Err(Error::internal("rows before their columns")),
        };
        written.map_err(unwritable(&self.path))
    }

    pub fn finish(mut self) -> Result<()> {
        let written = match self.encoder {
            Some(Encoder::Parquet(encoder)) => self.file.write_all(&encoder.finish()?),
            Some(Encoder::Text(printer)) => printer.finish(),
            None => return Err(Error::invalid("no statement gave rows for --output")),
        };
        written.and_then(|()| Ok(self.file.persist(&self.path).map(drop)?)).map_err(unwritable(&self.path))
    }
}
