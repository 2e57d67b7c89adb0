//! The commands.

mod client;
mod completion;
mod demo;
mod export;
mod interactive;
mod load;
mod output;
mod process;
mod runner;
mod shell;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::auth::{Authenticator, check_claim_name, hash_password};
use crate::error::{Error, Result, suggestion};
use crate::server;
use crate::server::config::{Config, Flags};

/// An Arrow Flight SQL server for Lance datasets.
#[derive(Parser)]
#[command(name = "lancegate", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve Lance tables over Flight SQL
    Serve {
        /// A folder or an object-store URI, which becomes the catalog `lance`
        warehouse: Option<String>,
        /// A TOML configuration file
        #[arg(long, value_name = "FILE", env = "LANCEGATE_CONFIG")]
        config: Option<PathBuf>,
        /// Port 0 picks a free one [default: 127.0.0.1:50051]
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
        /// Serve LanceDB clients and the REST namespace here too
        #[arg(long, value_name = "ADDR")]
        http_listen: Option<String>,
        /// Where replicas keep what they share [default: _lancegate in the first warehouse]
        #[arg(long, value_name = "URI")]
        state: Option<String>,
    },
    /// Write a sample warehouse, serve it, and print things to try
    Demo {
        /// Port 0 picks a free one [default: 127.0.0.1:50051]
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
        /// For LanceDB clients [default: 127.0.0.1:10024, or a free port if --listen is given]
        #[arg(long, value_name = "ADDR")]
        http_listen: Option<String>,
        /// Keep the warehouse here [default: a temporary folder]
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Run SQL on a server; a shell if neither -c nor -f is given
    Sql(shell::Options),
    /// Load Parquet, CSV or JSON Lines files into a table, as one commit
    Load(load::Options),
    /// Print a JWT signed with auth.secret
    Token {
        #[arg(long, value_name = "FILE", env = "LANCEGATE_CONFIG")]
        config: PathBuf,
        #[arg(long, value_name = "NAME")]
        subject: String,
        /// May be repeated
        #[arg(long)]
        role: Vec<String>,
        /// A value for claim('KEY') in policies. May be repeated
        #[arg(long, value_name = "KEY=VALUE", value_parser = claim)]
        claim: Vec<(String, String)>,
        #[arg(long, default_value = "1h", value_parser = duration)]
        ttl: Duration,
    },
    /// Read a password and print its hash, for auth.users
    HashPassword,
    /// Check a configuration file, together with the environment
    CheckConfig { file: PathBuf },
    #[command(hide = true)]
    IndexWorker,
}

fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

fn claim(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    check_claim_name(name).map_err(|error| error.message().to_string())?;
    Ok((name.into(), value.into()))
}

fn load(file: PathBuf) -> Result<Config> {
    Config::load(&Flags { file: Some(file), ..Flags::default() })
}

fn token(
    config: Config,
    subject: &str,
    roles: Vec<String>,
    claims: &[(String, String)],
    life: Duration,
) -> Result<String> {
    let by_name = std::collections::BTreeMap::from_iter(claims.iter().cloned());
    if by_name.len() < claims.len() {
        return Err(Error::invalid("--claim gives one key twice; keep one"));
    }
    let known = &config.auth.directory.roles;
    if let Some(role) = roles.iter().find(|role| !known.contains_key(*role) && !config.auth.secrets.is_empty()) {
        return Err(Error::invalid(format!(
            "auth.roles does not define '{role}'{}",
            suggestion(role, known.keys().map(String::as_str))
        )));
    }
    Authenticator::new(config.auth, Default::default())?.mint(subject, roles, &by_name, life)
}

fn read_password() -> Result<String> {
    let mut password = String::new();
    if std::io::stdin().is_terminal() {
        password = rpassword::prompt_password("Password: ")?;
    } else {
        std::io::stdin().read_line(&mut password).map_err(|_| Error::invalid("the password is not UTF-8"))?;
    }
    let password = password.trim_end_matches(['\r', '\n']);
    if password.is_empty() { Err(Error::invalid("the password is empty")) } else { Ok(password.into()) }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Serve { warehouse, config, listen, http_listen, state } => {
            let config = Config::load(&Flags { file: config, warehouse, listen, http_listen, state })?;
            config.check_servable()?;
            server::run(config, |_| {})?;
        }
        Command::Demo { listen, http_listen, dir } => demo::run(listen, http_listen, dir)?,
        Command::Sql(options) => shell::run(options)?,
        Command::Load(options) => load::run(options)?,
        Command::Token { config, subject, role, claim, ttl } => {
            println!("{}", token(load(config)?, &subject, role, &claim, ttl)?)
        }
        Command::HashPassword => println!("{}", hash_password(&read_password()?)?),
        Command::CheckConfig { file } => {
            server::check(&load(file.clone())?)?;
            println!("{}: ok", file.display());
        }
        Command::IndexWorker => return Ok(crate::worker::main()),
    }
    Ok(ExitCode::SUCCESS)
}

pub fn main() -> ExitCode {
    process::set_up();
    run(CommandLine::parse().command).unwrap_or_else(|error| {
        eprintln!("error: {}", error.in_full());
        ExitCode::FAILURE
    })
}
