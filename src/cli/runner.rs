//! Runs one statement for `lancegate sql`, and shows its progress and its result.

use std::time::{Duration, Instant};

use arrow::array::AsArray;
use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressStyle};

use super::client::{Answer, Client, failure};
use super::export::Export;
use super::output::{Format, Printer, counted_rows};
use crate::error::{Error, Result};
use crate::sql::{self, Limits, Statement};

const QUIET_START: Duration = Duration::from_millis(300);

/// A connection, and how its results are shown.
pub struct Runner {
    pub client: Client,
    pub format: Format,
    /// The file that takes the rows, in place of standard output.
    pub export: Option<Export>,
    /// A table shows only what fits the screen.
    pub cuts: bool,
    pub shows_time: bool,
}

/// The progress of the newest index job that is running, such as `train_ivf 40%`.
async fn job_progress(client: &mut Client) -> Option<String> {
    let batches = client.fetch_all("SHOW LANCE INDEX JOBS").await.ok()?;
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

fn parsed(text: &str) -> Option<Statement> {
    sql::parse(text, Limits { sql_bytes: 1 << 20, nesting: 64 }).ok().map(|parsed| parsed.statement)
}

impl Runner {
    /// Returns a few words on what happened.
    async fn show_result(&mut self, sql: &str, bar: &ProgressBar) -> Result<String> {
        let Answer { schema, mut batches, changed } = self.client.run(sql).await?;
        let summary = |rows: usize| match changed {
            Some(0) if !matches!(parsed(sql), Some(Statement::Insert(_) | Statement::Mutate(_))) => "done".into(),
            Some(count) => format!("{} changed", counted_rows(count)),
            None => counted_rows(rows as u64),
        };
        let is_only_count = changed.is_some() && matches!(&schema.fields()[..], [only] if only.name() == "count");
        if is_only_count && (self.format == Format::Table || self.export.is_some()) {
            return Ok(summary(0));
        }
        let mut rows = 0;
        if let Some(export) = &mut self.export {
            if matches!(parsed(sql), Some(Statement::Subscribe(_))) {
                return Err(Error::invalid("a subscription has no end, which --output waits for; redirect its rows"));
            }
            export.begin(schema)?;
            while let Some(batch) = batches.try_next().await.map_err(failure)? {
                rows += batch.num_rows();
                export.write(&batch)?;
            }
            return Ok(summary(rows));
        }
        let is_endless = matches!(parsed(sql), Some(Statement::Subscribe(_)));
        let mut printer = Printer::new(self.format, schema, std::io::stdout()).for_terminal(self.cuts && !is_endless);
        while !printer.is_full()
            && let Some(batch) = batches.try_next().await.map_err(failure)?
        {
            rows += batch.num_rows();
            written(bar.suspend(|| printer.print(&batch))?)?;
            if is_endless {
                written(bar.suspend(|| printer.flush()))?;
            }
        }
        bar.finish_and_clear();
        let left_out = printer.left_out();
        written(printer.finish())?;
        Ok(left_out.map_or_else(|| summary(rows), |part| format!("{part} (\\all shows everything)")))
    }

    /// Ctrl-C drops the call, which stops its work on the server.
    pub async fn run(&mut self, sql: &str) -> Result<()> {
        let started = Instant::now();
        let bar = ProgressBar::new(100).with_style(ProgressStyle::with_template("").map_err(Error::internal)?);
        let builds = ["INDEX", "OPTIMIZE"].iter().any(|word| sql.to_uppercase().contains(word));
        let progress = show_progress(bar.clone(), builds.then(|| self.client.clone()));
        let summary = tokio::select! {
            summary = self.show_result(sql, &bar) => summary,
            _ = tokio::signal::ctrl_c() => Err(Error::invalid(
                if parsed(sql).is_some_and(|statement| statement.is_read()) { "cancelled" } else { "cancelled; the change may already have been committed" }
            )),
            () = progress => Err(Error::internal("the spinner ended")),
        };
        bar.finish_and_clear();
        let summary = summary?;
        if self.format == Format::Table || self.export.is_some() {
            let time = self.shows_time.then(|| format!(" in {:.3} s", started.elapsed().as_secs_f64()));
            eprintln!("{summary}{}", time.unwrap_or_default());
        }
        Ok(())
    }
}
