//! The interactive shell: its prompt, its history and its own commands.

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Editor};
use tokio::runtime::Runtime;

use super::completion::Completion;
use super::runner::Runner;
use crate::error::{Error, Result};
use crate::sql::Script;

const HELP: &str = r"End a statement with ; to run it. Tab completes keywords, tables and columns.

  \dt        list the tables and views
  \d NAME    show the columns of one
  \all       show whole results, or again only what fits the screen
  \timing    stop or start showing how long a statement takes
  \q         leave, as Ctrl-D does

Statements that tell you more:
  SHOW DATABASES;  SHOW CREATE TABLE t;  SHOW INDEX FROM t;  SHOW FUNCTIONS;  SUMMARIZE t;

Files go in with `lancegate load TABLE FILE`, and out with `lancegate sql -c QUERY --output FILE`.";

/// A line that is for the shell, and not for the server.
enum Command {
    Help,
    Quit,
    Run(String),
    /// With `on` or `off`, or else None.
    All(Option<bool>),
    Timing(Option<bool>),
    Unknown,
}

impl Command {
    fn of(line: &str) -> Option<Self> {
        let line = line.trim().trim_end_matches(';');
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let switch = crate::model::parse_flag(rest.trim());
        Some(match (word.to_lowercase().as_str(), rest.trim()) {
            ("help" | "?" | "\\?" | "\\h" | "\\help" | ".help", _) => Self::Help,
            ("exit" | "quit" | "\\q" | ".exit" | ".quit", "") => Self::Quit,
            ("\\d" | "\\dt" | ".tables", "") => Self::Run("SHOW TABLES".into()),
            ("\\dt", database) => Self::Run(format!("SHOW TABLES FROM {database}")),
            ("\\d" | "\\d+" | ".schema", table) if !table.is_empty() => Self::Run(format!("DESCRIBE {table}")),
            ("\\all", _) => Self::All(switch),
            ("\\timing", _) => Self::Timing(switch),
            _ if line.starts_with(['\\', '.']) => Self::Unknown,
            _ => return None,
        })
    }
}

fn terminal_error(error: ReadlineError) -> Error {
    Error::invalid(format!("cannot use the terminal: {error}"))
}

struct Shell<'a> {
    runner: Runner,
    runtime: &'a Runtime,
    editor: Editor<Completion, DefaultHistory>,
    history: std::path::PathBuf,
}

impl Shell<'_> {
    /// After each statement too, which may have changed the tables or the session.
    fn renew_completion(&mut self) {
        self.editor.set_helper(Some(Completion::new(self.runner.client.clone(), self.runtime.handle().clone())));
    }

    fn remember(&mut self, line: &str) {
        // Storage keys stay out of the history file.
        if !["secret", "token", "api-key"].iter().any(|word| line.to_lowercase().contains(word)) {
            drop(self.editor.add_history_entry(line).and_then(|_| self.editor.append_history(&self.history)));
        }
    }

    /// Whether it succeeded.
    fn run(&mut self, sql: &str) -> bool {
        let outcome = self.runtime.block_on(self.runner.run(sql));
        self.renew_completion();
        outcome.inspect_err(|error| eprintln!("error: {}", error.message())).is_ok()
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Help => println!("{HELP}"),
            Command::Run(sql) => _ = self.run(&sql),
            Command::All(wanted) => {
                self.runner.cuts = !wanted.unwrap_or(self.runner.cuts);
                println!("Results are {}.", if self.runner.cuts { "cut to the screen" } else { "shown whole" });
            }
            Command::Timing(wanted) => {
                self.runner.shows_time = wanted.unwrap_or(!self.runner.shows_time);
                println!("Timing is {}.", if self.runner.shows_time { "on" } else { "off" });
            }
            Command::Unknown => eprintln!("error: there is no such command; `help` lists them"),
            Command::Quit => {}
        }
    }
}

pub fn interact(runner: Runner, runtime: &Runtime) -> Result<()> {
    let editor = Editor::with_config(Config::builder().completion_type(CompletionType::List).build());
    let history = std::env::home_dir().unwrap_or_default().join(".lancegate_history");
    let mut shell = Shell { runner, runtime, editor: editor.map_err(terminal_error)?, history };
    drop(shell.editor.load_history(&shell.history));
    shell.renew_completion();
    eprintln!("End a statement with ; and leave with Ctrl-D. Type help for more.");
    let mut pending = String::new();
    loop {
        match shell.editor.readline(if pending.is_empty() { "lancegate> " } else { "       ... " }) {
            Ok(line) => match Command::of(&line).filter(|_| pending.is_empty()) {
                Some(Command::Quit) => return Ok(()),
                Some(command) => {
                    shell.remember(&line);
                    shell.obey(command);
                }
                None => pending = pending + &line + "\n",
            },
            Err(ReadlineError::Interrupted) => pending.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(terminal_error(error)),
        }
        let script = Script::split(&pending);
        for sql in script.complete {
            shell.remember(&format!("{sql};"));
            if !shell.run(sql) {
                break;
            }
        }
        pending = script.rest.unwrap_or_default().into();
    }
}
