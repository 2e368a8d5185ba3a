//! Accepts connections, a bounded number of them, and lets them finish when the server closes.
//!
//! A client is never left without an answer. At the limit a new connection takes the place of the oldest idle one, and
//! if all are busy its request is refused with 429.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use futures_util::{FutureExt, StreamExt};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::error::ApiError;

/// A connection that sends no request for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How many connections may be waiting for their refusal. Any more are closed at once.
const MAX_REFUSALS: usize = 64;
/// How long a connection that is to be refused may take to send its request.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) struct ConnectionLimits {
    max_connections: usize,
    /// A younger connection is never evicted, since its first request may still be on the way.
    min_eviction_age: Duration,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        // With the websockets and the refusals, this stays below the usual limit of 1,024 open files.
        Self { max_connections: 512, min_eviction_age: Duration::from_secs(1) }
    }
}

/// Asks a connection to close: at once if it is idle, or else after its reply. The connection drops the inner sender
/// when it has done the first, or has found that it must do the second.
type Evict = oneshot::Sender<oneshot::Sender<()>>;

/// The connections that are being served.
struct Connections {
    permits: Arc<Semaphore>,
    /// Those that have not been asked to close, each with the time at which it was accepted. The oldest first.
    evictable: VecDeque<(Instant, Evict)>,
    min_eviction_age: Duration,
}

impl Connections {
    /// A permit for one more connection, if need be that of an idle one. `None` if all are busy.
    async fn make_room(&mut self) -> Option<OwnedSemaphorePermit> {
        self.evictable.retain(|(_, evict)| !evict.is_closed());
        loop {
            if let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() {
                return Some(permit);
            }
            let (_, evict) =
                self.evictable.pop_front_if(|(accepted, _)| accepted.elapsed() >= self.min_eviction_age)?;
            let (acknowledge, acknowledged) = oneshot::channel();
            drop(evict.send(acknowledge));
            let _ = acknowledged.await;
        }
    }
}

/// Accepts connections until the future is dropped. Each holds a receiver of `closing` for as long as it lives.
pub(super) async fn accept(
    listener: TcpListener,
    router: Router,
    ConnectionLimits { max_connections, min_eviction_age }: ConnectionLimits,
    closing: &watch::Sender<bool>,
) {
    let permits = Arc::new(Semaphore::new(max_connections));
    let mut connections = Connections { permits, evictable: VecDeque::new(), min_eviction_age };
    let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely; some will be free again soon.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        if let Some(permit) = connections.make_room().await {
            let (evict, evicted) = oneshot::channel();
            connections.evictable.push_back((Instant::now(), evict));
            tokio::spawn(serve(stream, router.clone(), permit, evicted, closing.subscribe()));
        } else if let Ok(permit) = Arc::clone(&refusals).try_acquire_owned() {
            tokio::spawn(refuse(stream, max_connections, permit));
        }
    }
}

async fn serve(
    stream: TcpStream,
    router: Router,
    permit: OwnedSemaphorePermit,
    evicted: oneshot::Receiver<oneshot::Sender<()>>,
    mut closing: watch::Receiver<bool>,
) {
    // Tokens are small, and each should leave at once.
    let _ = stream.set_nodelay(true);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).with_upgrades());
    let acknowledge = tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = closing.wait_for(|&closing| closing) => None,
        Ok(acknowledge) = evicted => Some(acknowledge),
    };
    // Only hyper knows whether a request is being read or a reply written. If neither is, this ends the connection.
    connection.as_mut().graceful_shutdown();
    if connection.as_mut().now_or_never().is_some() {
        // The permit must be free by the time that `make_room` wakes.
        drop(permit);
    } else {
        drop(acknowledge);
        let _ = connection.await;
    }
}

/// Answers one request with 429, and closes the connection.
async fn refuse(stream: TcpStream, max_connections: usize, _permit: OwnedSemaphorePermit) {
    let router = Router::new().fallback(async move |body: Body| {
        // Closing a connection with unread data resets it, and the client would not see the reply.
        let mut chunks = body.into_data_stream();
        while let Some(Ok(_)) = chunks.next().await {}
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "busy", format!("all {max_connections} connections are busy"))
    });
    let router = router.layer(axum::middleware::from_fn(super::error::in_route_protocol));
    let mut builder = http1::Builder::new();
    let connection = builder.keep_alive(false).serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let _ = tokio::time::timeout(REFUSAL_TIMEOUT, connection).await;
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{SocketAddr, TcpStream};
    use std::sync::mpsc;

    use axum::routing::get;
    use tokio::runtime::Runtime;

    use super::*;

    /// A server for two connections. It answers `/held` only when `release` has a permit, and `/health` at once.
    struct TestServer {
        address: SocketAddr,
        arrivals: mpsc::Receiver<()>,
        release: Arc<Semaphore>,
        _runtime: Runtime,
    }

    impl TestServer {
        fn new(min_eviction_age: Duration) -> Self {
            let runtime = Runtime::new().unwrap();
            let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
            let (address, release) = (listener.local_addr().unwrap(), Arc::new(Semaphore::new(0)));
            let ((arrived, arrivals), released) = (mpsc::channel(), Arc::clone(&release));
            let held = async move || {
                arrived.send(()).unwrap();
                drop(released.acquire().await);
            };
            let router = Router::new().route("/health", get(async || ())).route("/held", get(held));
            let limits = ConnectionLimits { max_connections: 2, min_eviction_age };
            runtime.spawn(async move { accept(listener, router, limits, &watch::Sender::new(false)).await });
            Self { address, arrivals, release, _runtime: runtime }
        }

        fn connect(&self) -> TcpStream {
            let stream = TcpStream::connect(self.address).unwrap();
            // Shorter than `IDLE_TIMEOUT`, so that a test cannot pass by waiting for that.
            stream.set_read_timeout(Some(IDLE_TIMEOUT / 2)).unwrap();
            stream
        }

        /// A connection whose request has reached its handler.
        fn busy_connection(&self) -> TcpStream {
            let mut stream = self.connect();
            send(&mut stream, "/held");
            self.arrivals.recv().unwrap();
            stream
        }
    }

    fn send(stream: &mut TcpStream, path: &str) {
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).unwrap();
    }

    /// Reads the head of a reply, and returns its status.
    fn status(stream: &mut TcpStream) -> u16 {
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") {
            stream.read_exact(&mut byte).unwrap();
            head.extend(byte);
        }
        str::from_utf8(&head[9..12]).unwrap().parse().unwrap()
    }

    fn health(stream: &mut TcpStream) -> u16 {
        send(stream, "/health");
        status(stream)
    }

    #[test]
    fn a_connection_past_the_limit_takes_the_place_of_an_idle_one_and_not_of_a_busy_one() {
        for has_been_used in [false, true] {
            let server = TestServer::new(Duration::ZERO);
            let (mut busy, mut idle) = (server.busy_connection(), server.connect());
            if has_been_used {
                assert_eq!(health(&mut idle), 200);
            }
            assert_eq!(health(&mut server.connect()), 200);
            assert_eq!(idle.read(&mut [0]).unwrap(), 0);
            server.release.add_permits(1);
            assert_eq!(status(&mut busy), 200);
        }
    }

    #[test]
    fn a_connection_past_the_limit_is_refused_while_all_are_busy() {
        let server = TestServer::new(Duration::ZERO);
        let mut busy = [server.busy_connection(), server.busy_connection()];
        let mut refused = server.connect();
        assert_eq!(health(&mut refused), 429);
        assert!(std::io::read_to_string(refused).unwrap().contains("all 2 connections are busy"));
        server.release.add_permits(1);
        assert_eq!(busy.each_mut().map(status), [200, 200]);
    }

    #[test]
    fn a_new_connection_is_given_time_to_send_its_request() {
        let server = TestServer::new(Duration::MAX);
        let mut silent = [server.connect(), server.connect()];
        assert_eq!(health(&mut server.connect()), 429);
        assert_eq!(silent.each_mut().map(health), [200, 200]);
    }
}
