//! `lancegate load`: files on the user's machine into a table, as one ingest.

mod cells;
mod csv;
mod files;
mod json;
mod parquet;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::sql::{CommandStatementIngest, TableDefinitionOptions, TableExistsOption, TableNotExistOption};
use futures::StreamExt;
use indicatif::{ProgressBar, ProgressStyle};

use super::client::{Address, Client};
use super::output::counted_rows;
use crate::error::{Error, Kind, Result};
use crate::model::files::Partition;
use crate::model::{Batches, Name};
use files::{File, FileFormat, Reader};

/// The flags of `lancegate load`.
#[derive(clap::Args)]
pub struct Options {
    /// It is made if it does not exist, and otherwise appended to
    table: String,
    /// Files, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Replace the table's columns and rows; its older versions stay
    #[arg(long, conflicts_with = "on_conflict")]
    replace: bool,
    /// The primary key of a new table
    #[arg(long, value_name = "COLUMN,...")]
    key: Option<String>,
    /// What becomes of a row whose key the table has [default: an error]
    #[arg(long, value_parser = ["update", "nothing"])]
    on_conflict: Option<String>,
    /// [default: what the files' names say]
    #[arg(long, value_enum)]
    format: Option<FileFormat>,
    #[command(flatten)]
    csv: csv::Options,
    #[command(flatten)]
    address: Address,
}

/// The files, after a first look at them all.
struct Load {
    files: Vec<File>,
    reader: Box<dyn Reader>,
    bar: ProgressBar,
}

impl Load {
    fn schema(&self, is_new_table: bool) -> SchemaRef {
        let partitions = self.files.iter().map(|file| &file.partition);
        Partition::extend(&self.reader.schema(is_new_table), partitions).into()
    }

    fn read(&self, is_new_table: bool, send: impl Fn(RecordBatch) -> Result<()>) -> Result<()> {
        let schema = self.schema(is_new_table);
        for file in &self.files {
            let mut send_fitted = |batch: RecordBatch| {
                file.partition.check_columns(batch.schema_ref(), &schema)?;
                send(file.partition.fitted(&batch, &schema)?)
            };
            self.reader.read(file, is_new_table, &self.bar, &mut send_fitted).map_err(|error| file.blame(error))?;
        }
        Ok(())
    }

    /// They end without an error only if every file was read to its end.
    fn rows(self: &Arc<Self>, is_new_table: bool) -> Batches {
        let (sender, receiver) = tokio::sync::mpsc::channel(2);
        let load = self.clone();
        let send = move |batch| sender.blocking_send(batch).map_err(|_| Error::invalid("the server stopped reading"));
        let reading = tokio::task::spawn_blocking(move || load.read(is_new_table, send));
        let failure =
            async { reading.await.unwrap_or_else(|_| Err(Error::invalid("a file is damaged"))).err().map(Err) };
        let batches = tokio_stream::wrappers::ReceiverStream::new(receiver).map(Ok);
        batches.chain(futures::stream::once(failure).filter_map(std::future::ready)).boxed()
    }

    async fn ingest(self: &Arc<Self>, client: &mut Client, command: CommandStatementIngest) -> Result<u64> {
        let is_new_table =
            command.table_definition_options.unwrap_or_default().if_exists() != TableExistsOption::Append;
        self.bar.reset();
        self.bar.set_message("loading");
        client.ingest(command, self.schema(is_new_table), self.rows(is_new_table)).await
    }
}

fn command(options: &Options) -> Result<CommandStatementIngest> {
    let mut path = crate::sql::parse_name(&options.table)?;
    let table = path.pop().ok_or_else(|| Error::invalid("a table needs a name"))?.text;
    let catalog = (path.len() > 1).then(|| path.remove(0).text);
    let given = [("primary_key", &options.key), ("on_conflict", &options.on_conflict)];
    Ok(CommandStatementIngest {
        table,
        catalog,
        schema: (!path.is_empty()).then(|| Name::joined(&path).text),
        options: given.into_iter().filter_map(|(key, value)| Some((key.into(), value.clone()?))).collect(),
        ..CommandStatementIngest::default()
    })
}

pub fn run(options: Options) -> Result<()> {
    let command = command(&options)?;
    let with_mode = |if_not_exist: TableNotExistOption, if_exists: TableExistsOption| {
        let mode = TableDefinitionOptions { if_not_exist: if_not_exist.into(), if_exists: if_exists.into() };
        CommandStatementIngest { table_definition_options: Some(mode), ..command.clone() }
    };
    let (format, files) = files::find(&options.files, options.format)?;
    let (mut client, runtime) = options.address.connect()?;
    let style =
        ProgressStyle::with_template("{msg} [{bar:30}] {bytes}/{total_bytes} {eta}").map_err(Error::internal)?;
    let bar = ProgressBar::new(files.iter().map(|file| file.bytes).sum());
    let bar = bar.with_style(style.progress_chars("=> ")).with_finish(indicatif::ProgressFinish::AndClear);
    bar.set_message("checking");
    let reader: Box<dyn Reader> = match format {
        FileFormat::Parquet => Box::new(parquet::Parquet::survey(&files)?),
        FileFormat::Csv => Box::new(csv::Csv::survey(&files, options.csv, &bar)?),
        FileFormat::Json => Box::new(json::JsonLines::survey(&files, &bar)?),
    };
    let load = Arc::new(Load { files, reader, bar });

    let loaded = runtime.block_on(async {
        if options.replace {
            return load.ingest(&mut client, with_mode(TableNotExistOption::Create, TableExistsOption::Replace)).await;
        }
        // The server looks for the table before it takes a row.
        match load.ingest(&mut client, with_mode(TableNotExistOption::Fail, TableExistsOption::Append)).await {
            Err(error) if error.kind() == Kind::NotFound => {
                load.ingest(&mut client, with_mode(TableNotExistOption::Create, TableExistsOption::Fail)).await
            }
            appended => appended,
        }
    });
    load.bar.finish_and_clear();
    runtime.shutdown_background();
    println!("loaded {} into {}", counted_rows(loaded?), options.table);
    Ok(())
}
