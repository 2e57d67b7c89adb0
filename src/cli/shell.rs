//! `lancegate sql`: one command, a script, or an interactive shell.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use super::client::Address;
use super::export::Export;
use super::interactive::interact;
use super::output::Format;
use super::runner::Runner;
use crate::error::{Error, Result};
use crate::model::text::{decode_text, read_text};
use crate::sql::Script;

/// The flags of `lancegate sql`.
#[derive(clap::Args)]
pub struct Options {
    /// Run these statements
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    command: Option<String>,
    /// Run the statements in this file; - is standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Write the result to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: table, or what the name of the output file says]
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    address: Address,
}

/// Stops at the first statement that fails.
async fn run_script(mut runner: Runner, text: &str) -> Result<()> {
    let script = Script::split(text);
    let statements: Vec<_> = script.complete.into_iter().chain(script.rest).collect();
    for (number, sql) in (1..).zip(&statements) {
        runner.run(sql).await.map_err(|error| {
            if statements.len() > 1 { error.context(format_args!("statement {number}")) } else { error }
        })?;
    }
    runner.export.map_or(Ok(()), Export::finish)
}

fn standard_input() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    decode_text(&bytes).ok_or_else(|| Error::invalid("standard input is not UTF-8"))
}

pub fn run(options: Options) -> Result<()> {
    let script = match (options.command, options.file) {
        (Some(text), _) => Some(text),
        (None, Some(path)) if path.as_os_str() != "-" => Some(read_text(&path)?),
        (None, None) if std::io::stdin().is_terminal() => None,
        _ => Some(standard_input()?),
    };
    if options.output.is_some() && script.is_none() {
        return Err(Error::invalid("--output needs a query, from -c or -f"));
    }
    let export = options.output.map(|path| Export::new(path, options.format)).transpose()?;
    let format = options.format.unwrap_or(Format::Table);
    if format == Format::Parquet && export.is_none() {
        return Err(Error::invalid("--format parquet needs --output FILE"));
    }
    let (client, runtime) = options.address.connect()?;
    let runner = Runner { client, format, export, cuts: script.is_none(), shows_time: true };
    match script {
        Some(text) => runtime.block_on(run_script(runner, &text)),
        None => interact(runner, &runtime),
    }
}
