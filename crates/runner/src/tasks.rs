//! Where work runs: on Tokio's threads, or in a browser's worker, which has one thread and no Tokio runtime.

#[cfg(target_arch = "wasm32")]
pub(crate) use one_thread::*;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use threads::*;

#[cfg(not(target_arch = "wasm32"))]
mod threads {
    use std::time::Duration;

    pub(crate) use tokio::spawn;

    /// Runs slow work on another thread. `None` if it panicked.
    pub(crate) async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        tokio::task::spawn_blocking(work).await.ok()
    }

    /// Starts work that is worth doing only on another thread.
    pub(crate) fn run_aside(work: impl FnOnce() + Send + 'static) {
        tokio::task::spawn_blocking(work);
    }

    /// `None` if the future has not ended within the limit.
    pub(crate) async fn timeout<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        tokio::time::timeout(limit, future).await.ok()
    }
}

#[cfg(target_arch = "wasm32")]
mod one_thread {
    use std::time::Duration;

    pub(crate) use wasm_bindgen_futures::spawn_local as spawn;

    pub(crate) async fn run_blocking<T>(work: impl FnOnce() -> T) -> Option<T> {
        Some(work())
    }

    pub(crate) fn run_aside(_: impl FnOnce()) {}

    /// There are no timers, so this waits to the end.
    pub(crate) async fn timeout<T>(_: Duration, future: impl Future<Output = T>) -> Option<T> {
        Some(future.await)
    }
}
