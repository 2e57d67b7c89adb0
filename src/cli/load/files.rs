//! Finds the files to load, and says what a reader of one format must do.

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use indicatif::ProgressBar;

use crate::cli::output::Format;
use crate::error::{Error, Result};
use crate::model::files::{Partition, check_no_delta_log, is_hidden};

/// What a file holds.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FileFormat {
    Parquet,
    Csv,
    /// One object a line
    #[value(alias = "jsonl")]
    Json,
}

impl FileFormat {
    fn of(path: &Path) -> Option<Self> {
        match Format::of_file(path) {
            Some(Format::Parquet) => Some(Self::Parquet),
            Some(Format::Csv) => Some(Self::Csv),
            Some(Format::Json) => Some(Self::Json),
            _ => path.extension()?.eq_ignore_ascii_case("tsv").then_some(Self::Csv),
        }
    }
}

/// One file to load.
pub struct File {
    pub path: PathBuf,
    pub bytes: u64,
    pub partition: Partition,
}

fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::invalid(format!("cannot read {}: {}", path.display(), error.kind()))
}

impl File {
    fn new(path: PathBuf, partition: Partition) -> Result<Self> {
        let about = path.metadata().map_err(|error| unreadable(&path, error))?;
        if !about.is_file() {
            return Err(Error::invalid(format!("{} is no plain file, and each is read twice", path.display())));
        }
        Ok(Self { path, bytes: about.len(), partition })
    }

    pub fn open(&self) -> Result<std::fs::File> {
        std::fs::File::open(&self.path).map_err(|error| Error::invalid(format!("cannot read it: {}", error.kind())))
    }

    pub fn blame(&self, error: Error) -> Error {
        error.context(self.path.display())
    }
}

/// Takes a file's next batch.
pub type Sink<'a> = dyn FnMut(RecordBatch) -> Result<()> + 'a;

/// Reads the files of one format, whose columns it has found beforehand.
pub trait Reader: Send + Sync {
    /// A table that exists has types of its own, so text need not be taken for anything else.
    fn schema(&self, is_new_table: bool) -> Schema;

    fn read(&self, file: &File, is_new_table: bool, bar: &ProgressBar, sink: &mut Sink<'_>) -> Result<()>;
}

/// Its files of a known format, at any depth.
fn in_folder(folder: &Path, wanted: Option<FileFormat>) -> Result<Vec<File>> {
    let everything = format!("{}/**/*", glob::Pattern::escape(&folder.to_string_lossy()));
    let depth = folder.components().filter(|part| *part != std::path::Component::CurDir).count();
    let mut files = Vec::new();
    for path in glob::glob(&everything).map_err(Error::internal)? {
        let path = path.map_err(|error| unreadable(folder, error.into()))?;
        let below = path.components().filter(|part| *part != std::path::Component::CurDir).skip(depth);
        let below = below.collect::<PathBuf>().to_string_lossy().into_owned();
        check_no_delta_log(&below)?;
        let is_wanted = FileFormat::of(&path).is_some_and(|format| wanted.is_none_or(|wanted| wanted == format));
        if is_wanted && path.is_file() && !is_hidden(&below) {
            files.push(File::new(path, Partition::of(&below))?);
        }
    }
    if files.is_empty() {
        return Err(Error::invalid(format!("{} holds no .parquet, .csv, .tsv or .jsonl file", folder.display())));
    }
    Ok(files)
}

/// All have one format, and there is at least one.
pub fn find(paths: &[PathBuf], given: Option<FileFormat>) -> Result<(FileFormat, Vec<File>)> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            files.extend(in_folder(path, given)?);
        } else {
            files.push(File::new(path.clone(), Partition::default())?);
        }
    }
    let format_of = |file: &File| {
        let unknown = || file.blame(Error::invalid("its name does not tell its format; give --format"));
        given.or(FileFormat::of(&file.path)).ok_or_else(unknown)
    };
    let mut formats = files.iter().map(format_of).collect::<Result<Vec<_>>>()?;
    formats.dedup();
    match formats[..] {
        [only] => Ok((only, files)),
        _ => Err(Error::invalid("the files have different formats; load one at a time, or choose with --format")),
    }
}
