//! `lancegate demo`: a sample warehouse, written by the server's own SQL.

use std::path::PathBuf;
use std::sync::Arc;

use crate::activity::Call;
use crate::auth::{Authenticator, Vault};
use crate::engine::Parameters;
use crate::error::{Error, Result};
use crate::server;
use crate::server::config::{Config, Flags};
use crate::sql::Script;
use crate::storage::Storage;

const TRY: [&str; 8] = [
    "SELECT name, sum(quantity * price) AS revenue FROM orders JOIN products ON products.id = product_id GROUP BY name ORDER BY revenue DESC",
    "SELECT * FROM lance_versions('orders')",
    "SELECT count(*) FROM orders@tag(launch)",
    "SELECT sum(quantity) FROM orders@branch(experiment)",
    "SELECT * FROM orders@incr(startVersion => 1)",
    "SELECT name, _distance FROM vector_search('products', query_vector => [0.5, 0.8, 0, 0], top_k => 3)",
    "SELECT name, _score FROM full_text_search('products', query => 'boiling water')",
    "SHOW LANCE INDEX JOBS",
];

async fn fill(config: &Config) -> Result<()> {
    let engine = server::engine(config, &Arc::new(Storage::new(&config.cache)), &Arc::new(Vault::new(Vec::new())))?;
    let principal = Authenticator::new(Default::default(), Default::default())?.bearer(None).await?.principal;
    let call = Call { principal, settings: Default::default(), query_id: String::new(), deadline: None };
    for sql in Script::split(include_str!("demo.sql")).complete {
        engine.execute(&call, sql, Parameters::none(), 1).await?;
    }
    Ok(())
}

pub fn run(listen: Option<String>, http_listen: Option<String>, dir: Option<PathBuf>) -> Result<()> {
    let temporary = tempfile::Builder::new().prefix("lancegate-demo-").tempdir()?;
    let folder = dir.unwrap_or_else(|| temporary.path().into());
    std::fs::create_dir_all(&folder)
        .map_err(|error| Error::invalid(format!("cannot create {}: {error}", folder.display())))?;
    // Whoever chooses a port may be running a second demo.
    let http_listen = http_listen.or(Some(if listen.is_some() { "127.0.0.1:0" } else { "127.0.0.1:10024" }.into()));
    let warehouse = Some(folder.to_string_lossy().into());
    let config = Config::load(&Flags { warehouse, listen, http_listen, ..Flags::default() })?;
    // Tables from an earlier run, or anyone else's of these names, are left as they are.
    if !["products.lance", "orders.lance", "people.lance", "items.lance", "docs.lance", "sales"]
        .iter()
        .any(|table| folder.join(table).exists())
    {
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_stack_size(64 << 20).enable_all().build()?;
        std::thread::scope(|scope| {
            let filling = std::thread::Builder::new()
                .stack_size(64 << 20)
                .spawn_scoped(scope, || runtime.block_on(Box::pin(fill(&config))))?;
            filling.join().unwrap_or_else(|_| Err(Error::internal("the demo panicked")))
        })?;
    }
    server::run(config, |uri| {
        let program = std::env::args().next().unwrap_or_else(|| "lancegate".into());
        println!(
            "\nThe tables are in {}. Open a shell with\n\n  {program} sql --uri {uri}\n\nand try\n",
            folder.display()
        );
        TRY.iter().for_each(|sql| println!("  {sql};"));
    })
}
