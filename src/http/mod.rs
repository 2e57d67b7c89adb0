//! The LanceDB clients' API and the Lance REST namespace, to engine calls and back. The two are nearly one protocol.

mod columns;
mod failure;
mod gate;
mod history;
mod indexes;
mod namespaces;
mod query;
mod request;
mod rows;
mod tables;
mod text_query;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::routing::{MethodFilter, on};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::auth::Authenticator;
use crate::engine::{Engine, Errand};
use crate::error::{Error, Result};
use failure::Subject;
use request::{Asked, Reply};

/// The HTTP service.
pub struct Http {
    pub engine: Arc<Engine>,
    pub authenticator: Arc<Authenticator>,
    /// All work runs there, so that the threads that serve sockets stay free.
    pub compute: tokio::runtime::Handle,
    pub message_in_bytes: usize,
    pub stalled_client_timeout: Duration,
    pub is_on_loopback: bool,
}

type Handler = for<'a> fn(&'a Errand, &'a Asked) -> BoxFuture<'a, Result<Reply>>;

/// One thing that can be asked for.
#[derive(Clone, Copy)]
struct Operation {
    /// For the audit log and the metrics.
    name: &'static str,
    /// What it makes or looks for, besides its table.
    subject: Subject,
    handler: Handler,
}

macro_rules! operations {
    ($($method:ident $path:literal $name:literal $subject:ident $handler:path,)*) => {[$(
        (MethodFilter::$method, $path, Operation {
            name: $name,
            subject: Subject::$subject,
            handler: |errand, asked| $handler(errand, asked).boxed(),
        }),
    )*]};
}

async fn not_offered(_: &Errand, _: &Asked) -> Result<Reply> {
    Err(Error::unsupported("this server does not offer that call; docs/lancedb.md lists those that it does"))
}

const UNKNOWN: Operation =
    Operation { name: "other", subject: Subject::Table, handler: |errand, asked| not_offered(errand, asked).boxed() };

impl Http {
    /// Each request must carry its peer's `IpAddr` among its extensions.
    pub fn into_router(self) -> Router {
        let operations = operations! {
            GET "namespace/{id}/list" "list_namespaces" Namespace namespaces::list,
            GET "namespace/{id}/table/list" "list_tables" Namespace namespaces::list_tables,
            GET "table" "list_tables" Namespace namespaces::list_all_tables,
            POST "namespace/{id}/create" "create_namespace" Namespace namespaces::create,
            POST "namespace/{id}/describe" "describe_namespace" Namespace namespaces::describe,
            POST "namespace/{id}/exists" "describe_namespace" Namespace namespaces::describe,
            POST "namespace/{id}/drop" "drop_namespace" Namespace namespaces::remove,
            POST "table/{id}/create" "create_table" Table tables::create,
            POST "table/{id}/describe" "describe_table" Table tables::describe,
            POST "table/{id}/exists" "describe_table" Table tables::exists,
            POST "table/{id}/drop" "drop_table" Table tables::remove,
            POST "table/{id}/rename" "rename_table" Table tables::rename,
            POST "table/{id}/stats" "table_stats" Table tables::stats,
            POST "table/{id}/query" "query" Table query::rows,
            POST "table/{id}/count_rows" "count_rows" Table query::count,
            POST "table/{id}/explain_plan" "explain" Table query::explain,
            POST "table/{id}/analyze_plan" "explain" Table query::analyze,
            POST "table/{id}/insert" "insert" Table writes::insert,
            POST "table/{id}/merge_insert" "merge" Table writes::merge,
            POST "table/{id}/update" "update" Table writes::update,
            POST "table/{id}/delete" "delete" Table writes::delete,
            POST "table/{id}/add_columns" "add_columns" Column columns::add,
            POST "table/{id}/alter_columns" "alter_columns" Column columns::alter,
            POST "table/{id}/drop_columns" "drop_columns" Column columns::remove,
            POST "table/{id}/update_field_metadata" "alter_columns" Column columns::set_metadata,
            POST "table/{id}/create_index" "create_index" Index indexes::create,
            POST "table/{id}/create_scalar_index" "create_index" Index indexes::create,
            POST "table/{id}/index/list" "list_indexes" Index indexes::list,
            POST "table/{id}/index/{index}/stats" "index_stats" Index indexes::stats,
            POST "table/{id}/index/{index}/prewarm" "index_stats" Index indexes::prewarm,
            POST "table/{id}/index/{index}/drop" "drop_index" Index indexes::remove,
            POST "table/{id}/version/list" "list_versions" Table history::versions,
            POST "table/{id}/restore" "restore" Table history::restore,
            POST "table/{id}/tags/list" "list_tags" Tag history::tags,
            POST "table/{id}/tags/version" "list_tags" Tag history::tag_version,
            POST "table/{id}/tags/create" "create_tag" Tag history::create_tag,
            POST "table/{id}/tags/update" "move_tag" Tag history::move_tag,
            POST "table/{id}/tags/delete" "drop_tag" Tag history::remove_tag,
            POST "table/{id}/branches/list" "list_branches" Branch history::branches,
            POST "table/{id}/branches/create" "create_branch" Branch history::create_branch,
            POST "table/{id}/branches/delete" "drop_branch" Branch history::remove_branch,
        };
        let http = Arc::new(self);
        let serving = |operation: Operation| {
            let http = http.clone();
            move |request: Request| async move {
                let (mut head, body) = request.into_parts();
                let names = RawPathParams::from_request_parts(&mut head, &()).await.ok();
                http.answer(operation, head, names, body).await
            }
        };
        let mut router = Router::new();
        for (method, path, operation) in operations {
            // The `lancedb` clients end a path with a slash, and those of the namespace do not.
            for end in ["", "/"] {
                router = router.route(&format!("/v1/{path}{end}"), on(method, serving(operation)));
            }
        }
        router.method_not_allowed_fallback(serving(UNKNOWN)).fallback(serving(UNKNOWN))
    }
}
