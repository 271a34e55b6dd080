//! A proxy that counts round trips and makes each one longer.
//!
//! It sleeps in threads, because tokio's timer counts whole milliseconds.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// CPU time in threads of this name is not the client's.
pub const THREAD: &str = "proxy";

pub struct Proxy {
    pub listener: Listener,
    totals: Arc<Totals>,
}

#[derive(Default)]
struct Totals {
    round_trips: AtomicU64,
    held_nanos: AtomicU64,
}

impl Proxy {
    pub fn start(target: SocketAddr, delay: Duration) -> io::Result<Self> {
        let totals = Arc::<Totals>::default();
        let shared = totals.clone();
        let listener = Listener::start(target, move || Delay { delay, totals: shared.clone(), asked: false.into() })?;
        Ok(Self { listener, totals })
    }

    /// The round trips since the last call, and how long they were held in all.
    pub fn take(&self) -> (u64, Duration) {
        (self.totals.round_trips.swap(0, SeqCst), Duration::from_nanos(self.totals.held_nanos.swap(0, SeqCst)))
    }
}

struct Delay {
    delay: Duration,
    totals: Arc<Totals>,
    asked: AtomicBool,
}

impl Tap for Delay {
    /// Only the first piece of a request waits: on a network, the others would travel right behind it.
    fn request(&self, _: &[u8]) -> Option<Arc<[u8]>> {
        if !self.asked.swap(true, SeqCst) {
            let arrived = Instant::now();
            std::thread::sleep(self.delay);
            self.totals.round_trips.fetch_add(1, SeqCst);
            self.totals.held_nanos.fetch_add(arrived.elapsed().as_nanos() as u64, SeqCst);
        }
        None
    }

    fn reply(&self, _: &[u8]) {
        self.asked.store(false, SeqCst);
    }
}

/// Sees the bytes of one connection before they are passed on.
pub trait Tap: Send + Sync + 'static {
    /// It may answer in the server's place.
    fn request(&self, bytes: &[u8]) -> Option<Arc<[u8]>>;

    fn reply(&self, bytes: &[u8]);
}

/// Forwards a loopback port. When dropped, it takes no more connections.
pub struct Listener {
    pub port: u16,
    closed: Arc<AtomicBool>,
}

impl Listener {
    pub fn start<T: Tap>(target: SocketAddr, tap: impl Fn() -> T + Send + 'static) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let listener = Self { port: socket.local_addr()?.port(), closed: Arc::default() };
        let closed = listener.closed.clone();
        spawn(move || {
            for client in socket.incoming().take_while(|_| !closed.load(SeqCst)) {
                connect(client?, TcpStream::connect(target)?, tap())?;
            }
            Ok(())
        })?;
        Ok(listener)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn connect(client: TcpStream, server: TcpStream, tap: impl Tap) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let link = Arc::new((client, server, tap));
    let back = link.clone();
    spawn(move || {
        let (client, server, tap) = &*link;
        pump(client, server, |bytes| tap.request(bytes))
    })?;
    spawn(move || {
        let (client, server, tap) = &*back;
        pump(server, client, |bytes| {
            tap.reply(bytes);
            None
        })
    })
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, answer: impl Fn(&[u8]) -> Option<Arc<[u8]>>) -> io::Result<()> {
    let mut buffer = vec![0; 128 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        match answer(&buffer[..length]) {
            Some(answer) => from.write_all(&answer)?,
            None => to.write_all(&buffer[..length])?,
        }
    }
    to.shutdown(Shutdown::Both)
}

fn spawn(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    let thread = std::thread::Builder::new().name(THREAD.into()).spawn(|| {
        // By default, Linux lets a sleep run 50 µs over.
        rustix::thread::set_current_timer_slack(Some(NonZeroU64::MIN))?;
        work()
    });
    thread.map(drop)
}
