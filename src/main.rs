//! lancegate: an Arrow Flight SQL server for Lance datasets. `docs/architecture.md` describes the layers.

#![recursion_limit = "512"]

extern crate lancegate_startup;

mod activity;
mod auth;
mod bind;
mod catalog;
mod cli;
mod clock;
mod cluster;
mod commit;
mod dialect;
mod embed;
mod engine;
mod error;
mod flight;
mod http;
mod index;
mod ledger;
mod metrics;
mod model;
mod plan;
mod read;
mod resources;
mod revocations;
mod server;
mod snapshot;
mod sql;
mod storage;
mod upkeep;
mod worker;
mod write;

fn main() -> std::process::ExitCode {
    cli::main()
}
