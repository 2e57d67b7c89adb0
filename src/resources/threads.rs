//! The threads that compute. Long work has its own, at a lower priority, so the system lets short work pass it.

use std::any::Any;
use std::sync::OnceLock;
use std::time::Duration;

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use super::{Meter, inherited};
use crate::error::{Error, Result};

/// A statement that needs more gets it for as long as it is polled: see [`Meter::enter`].
const STACK_BYTES: usize = 16 << 20;
const BACKGROUND_NICENESS: i32 = 10;

static FOREGROUND: OnceLock<Handle> = OnceLock::new();
static BACKGROUND: OnceLock<Handle> = OnceLock::new();

/// The threads for short work and for long.
pub struct Runtimes {
    foreground: Runtime,
    background: Runtime,
}

fn runtime(name: &str, threads: usize) -> Builder {
    let mut builder = Builder::new_multi_thread();
    builder.thread_name(name).worker_threads(threads).max_blocking_threads(48 + 4 * threads);
    builder.thread_stack_size(STACK_BYTES).enable_all();
    builder
}

/// Only Linux keeps a priority for each thread.
fn lower_priority() {
    if cfg!(target_os = "linux") {
        // SAFETY: both take and return numbers.
        unsafe {
            let own = libc::getpriority(libc::PRIO_PROCESS, std::process::id());
            libc::setpriority(libc::PRIO_PROCESS, 0, own + BACKGROUND_NICENESS);
        }
    }
}

impl Runtimes {
    pub fn start(cores: usize) -> Result<Self> {
        // A short statement may turn out to keep a thread for a while, so there are more of those than cores.
        let foreground = runtime("compute", 2 * cores).build()?;
        let background = runtime("background", cores).on_thread_start(lower_priority).build()?;
        FOREGROUND.get_or_init(|| foreground.handle().clone());
        BACKGROUND.get_or_init(|| background.handle().clone());
        set_join_set_tracer(&Inheritance).map_err(Error::internal)?;
        Ok(Self { foreground, background })
    }

    pub fn foreground(&self) -> &Handle {
        self.foreground.handle()
    }

    pub fn stop(self) {
        // Work in the background holds timers of the foreground, and would panic without them: see `on_foreground`.
        self.background.shutdown_timeout(Duration::from_millis(500));
        self.foreground.shutdown_timeout(Duration::from_secs(1));
    }
}

type Outcome = Box<dyn Any + Send>;

/// Makes the tasks that DataFusion spawns the work of the statement that spawned them.
struct Inheritance;

impl JoinSetTracer for Inheritance {
    fn trace_future(&self, work: BoxFuture<'static, Outcome>) -> BoxFuture<'static, Outcome> {
        inherited(work)
    }

    fn trace_block(&self, work: Box<dyn FnOnce() -> Outcome + Send>) -> Box<dyn FnOnce() -> Outcome + Send> {
        match Meter::current() {
            Some(meter) => Box::new(move || meter.enter(work)),
            None => work,
        }
    }
}

pub fn background() -> Handle {
    BACKGROUND.get().cloned().unwrap_or_else(Handle::current)
}

/// Runs long work, and the tasks that it spawns, in the background. Dropping the future stops it.
pub async fn in_background<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    AbortOnDropHandle::new(background().spawn(inherited(work))).await?
}

/// The same for a stream, from its first poll on.
pub fn streamed_in_background<T: Send + 'static>(
    mut items: BoxStream<'static, Result<T>>,
) -> BoxStream<'static, Result<T>> {
    let start = async move {
        let (sender, receiver) = mpsc::channel(2);
        let fill = async move {
            while let Some(item) = items.try_next().await? {
                if sender.send(item).await.is_err() {
                    break;
                }
            }
            Ok::<_, Error>(None)
        };
        let task = AbortOnDropHandle::new(background().spawn(inherited(fill)));
        // Only the task knows whether the items ended or broke off.
        let end = futures::stream::once(async { task.await? }).try_filter_map(|none| std::future::ready(Ok(none)));
        ReceiverStream::new(receiver).map(Ok).chain(end)
    };
    futures::stream::once(start).flatten().boxed()
}

/// For work that computes for long without awaiting. Once the future is dropped, it goes on to its next
/// [`check`](super::check).
pub async fn on_own_thread<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let runtime = background();
    let work = inherited(work);
    background().spawn_blocking(move || runtime.block_on(work)).await?
}

/// For such work that borrows. The other tasks of this thread move to another.
pub fn blocking<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    if is_long { tokio::task::block_in_place(work) } else { work() }
}

/// A connection is served where it was opened, and is then shared. So it must not be opened in the background.
pub async fn on_foreground<T>(request: impl Future<Output = T>) -> T {
    let mut request = std::pin::pin!(request);
    std::future::poll_fn(|context| {
        let _entered = FOREGROUND.get().map(Handle::enter);
        request.as_mut().poll(context)
    })
    .await
}

/// Has hyper run its tasks on one set of threads.
#[derive(Clone)]
pub struct On(pub tokio::runtime::Handle);

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for On {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}
