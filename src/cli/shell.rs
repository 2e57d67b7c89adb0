//! `lancegate sql`: one command, a script, or an interactive shell.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use arrow::array::AsArray;
use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};
use rustyline::error::ReadlineError;
use tokio::runtime::Runtime;

use super::client::{Client, failure};
use super::output::{Format, Printer};
use crate::error::{Error, Result};
use crate::model::text::{decode_text, read_text};
use crate::sql::Script;

const QUIET_START: Duration = Duration::from_millis(300);

/// The flags of `lancegate sql`.
#[derive(clap::Args)]
pub struct Options {
    #[arg(long, env = "LANCEGATE_URI", default_value = "grpc://127.0.0.1:50051")]
    uri: String,
    /// Run these statements
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    command: Option<String>,
    /// Run the statements in this file; - is standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// A bearer token
    #[arg(long, value_name = "JWT", env = "LANCEGATE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Log in, with the password from LANCEGATE_PASSWORD or the terminal
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Trust this authority's certificates
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

struct Shell {
    client: Client,
    format: Format,
}

/// The progress of the newest index job that is running, such as `train_ivf 40%`.
async fn job_progress(client: &mut Client) -> Option<String> {
    let batches: Vec<_> = client.run("SHOW LANCE INDEX JOBS").await.ok()?.1.try_collect().await.ok()?;
    let all = batches.iter().filter_map(|batch| batch.column_by_name("Progress")?.as_string_opt::<i32>());
    all.flatten().flatten().filter(|progress| !progress.is_empty()).last().map(String::from)
}

/// Draws on the terminal, if there is one, until it is dropped.
async fn show_progress(bar: ProgressBar, mut client: Option<Client>) {
    let style = |template| ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    tokio::time::sleep(QUIET_START).await;
    bar.set_style(style("{spinner} {elapsed} {msg}"));
    bar.enable_steady_tick(Duration::from_millis(100));
    loop {
        if let Some(client) = client.as_mut().filter(|_| !bar.is_hidden())
            && let Some(progress) = job_progress(client).await
        {
            let percent = progress.rsplit(' ').next().and_then(|last| last.strip_suffix('%')?.parse().ok());
            bar.set_style(style("{spinner} {elapsed} [{bar:30}] {msg}").progress_chars("=> "));
            bar.set_position(percent.unwrap_or(0));
            bar.set_message(progress);
        }
        tokio::time::sleep(QUIET_START).await;
    }
}

/// A closed pipe means that the reader has had enough.
fn written(result: std::io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(0),
        other => other.map_err(|error| Error::invalid(format!("cannot write the result: {error}"))),
    }
}

impl Shell {
    async fn print_result(&mut self, sql: &str, bar: &ProgressBar) -> Result<String> {
        let (schema, mut batches, is_change) = self.client.run(sql).await?;
        let mut printer = Printer::new(self.format, schema);
        let mut rows = 0;
        while let Some(batch) = batches.try_next().await.map_err(failure)? {
            rows += batch.num_rows();
            written(bar.suspend(|| printer.print(&batch))?)?;
        }
        bar.finish_and_clear();
        written(printer.finish())?;
        Ok(if is_change { "done".into() } else { format!("{rows} row{}", if rows == 1 { "" } else { "s" }) })
    }

    /// Ctrl-C drops the call, which stops its work on the server.
    async fn run(&mut self, sql: &str) -> Result<()> {
        let started = Instant::now();
        let bar = ProgressBar::new(100).with_style(ProgressStyle::with_template("").map_err(Error::internal)?);
        let builds = ["INDEX", "OPTIMIZE"].iter().any(|word| sql.to_uppercase().contains(word));
        let progress = show_progress(bar.clone(), builds.then(|| self.client.clone()));
        let summary = tokio::select! {
            summary = self.print_result(sql, &bar) => summary,
            _ = tokio::signal::ctrl_c() => Err(Error::invalid("cancelled; a change may already have been committed")),
            () = progress => Err(Error::internal("the spinner ended")),
        };
        bar.finish_and_clear();
        summary.map(|summary| {
            if self.format == Format::Table {
                eprintln!("{summary} in {:.3} s", started.elapsed().as_secs_f64());
            }
        })
    }

    /// Stops at the first statement that fails.
    async fn run_script(&mut self, text: &str) -> Result<()> {
        let script = Script::split(text);
        let statements: Vec<_> = script.complete.into_iter().chain(script.rest).collect();
        for (number, sql) in (1..).zip(&statements) {
            self.run(sql).await.map_err(|error| {
                if statements.len() > 1 { error.context(format_args!("statement {number}")) } else { error }
            })?;
        }
        Ok(())
    }

    fn interact(&mut self, runtime: &Runtime) -> Result<()> {
        let terminal = |error: ReadlineError| Error::invalid(format!("cannot use the terminal: {error}"));
        let mut editor = rustyline::DefaultEditor::new().map_err(terminal)?;
        let mut pending = String::new();
        let history = std::env::home_dir().unwrap_or_default().join(".lancegate_history");
        drop(editor.load_history(&history));
        eprintln!("End a statement with ; and leave with Ctrl-D.");
        loop {
            match editor.readline(if pending.is_empty() { "lancegate> " } else { "       ... " }) {
                Ok(line)
                    if pending.is_empty() && ["exit", "quit", "\\q"].contains(&line.trim().trim_end_matches(';')) =>
                {
                    return Ok(());
                }
                Ok(line) => pending = pending + &line + "\n",
                Err(ReadlineError::Interrupted) => pending.clear(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(terminal(error)),
            }
            let script = Script::split(&pending);
            for sql in script.complete {
                // Storage keys stay out of the history file.
                if !["secret", "token", "api-key"].iter().any(|word| sql.to_lowercase().contains(word)) {
                    drop(editor.add_history_entry(format!("{sql};")).and_then(|_| editor.append_history(&history)));
                }
                if let Err(error) = runtime.block_on(self.run(sql)) {
                    eprintln!("error: {}", error.message());
                    break;
                }
            }
            pending = script.rest.unwrap_or_default().into();
        }
    }
}

fn standard_input() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    decode_text(&bytes).ok_or_else(|| Error::invalid("standard input is not UTF-8"))
}

pub fn run(options: Options) -> Result<ExitCode> {
    let script = match (options.command, options.file) {
        (Some(text), _) => Some(text),
        (None, Some(path)) if path.as_os_str() != "-" => Some(read_text(&path)?),
        (None, None) if std::io::stdin().is_terminal() => None,
        _ => Some(standard_input()?),
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let mut client = runtime.block_on(Client::connect(&options.uri, options.ca_file.as_deref(), options.token))?;
    if let Some(user) = &options.user {
        let password = std::env::var("LANCEGATE_PASSWORD").or_else(|_| rpassword::prompt_password("Password: "));
        let password = password
            .map_err(|_| Error::invalid("--user needs a password: set LANCEGATE_PASSWORD, or use a terminal"))?;
        runtime.block_on(client.log_in(user, &password))?;
    }
    let mut shell = Shell { client, format: options.format };
    match script {
        Some(text) => runtime.block_on(shell.run_script(&text)),
        None => shell.interact(&runtime),
    }
    .map(|()| ExitCode::SUCCESS)
}
