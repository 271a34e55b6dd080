use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use parking_lot::Mutex;

/// A TCP proxy between two loopback ports that counts round trips and breaks connections.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

/// When [`Proxy::cut_at`] breaks a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The server never sees the request.
    BeforeRequest,
    /// The server carries out the request, and the client never sees the reply.
    BeforeReply,
}

#[derive(Default)]
struct Shared {
    round_trips: AtomicU64,
    closed: AtomicBool,
    links: Mutex<HashMap<u64, Arc<Link>>>,
    trap: Mutex<Option<(Vec<u8>, Cut)>>,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    awaiting_reply: AtomicBool,
    silent: AtomicBool,
    cut_at_reply: AtomicBool,
}

impl Proxy {
    /// Starts forwarding a free loopback port to the loopback port `target`.
    pub fn start(target: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self { port: listener.local_addr()?.port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for (id, client) in (0..).zip(listener.incoming().flatten()) {
                if shared.closed.load(SeqCst) {
                    break;
                }
                // A client that cannot be connected is hung up on, as by a stopped server.
                let _ = shared.connect(id, client, target);
            }
        });
        Ok(proxy)
    }

    /// The port that clients connect to.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// How often, on all connections, the server has answered after the client spoke.
    pub fn round_trips(&self) -> u64 {
        self.shared.round_trips.load(SeqCst)
    }

    /// Closes every open connection, and says whether there was one.
    pub fn cut_all(&self) -> bool {
        let links = std::mem::take(&mut *self.shared.links.lock());
        links.values().for_each(|link| link.cut());
        !links.is_empty()
    }

    /// Makes every open connection swallow its bytes without closing. New connections work.
    pub fn silence_all(&self) {
        self.shared.links.lock().values().for_each(|link| link.silent.store(true, SeqCst));
    }

    /// Closes the next connection whose client sends `text`, once.
    pub fn cut_at(&self, text: &str, when: Cut) {
        *self.shared.trap.lock() = Some((text.as_bytes().to_vec(), when));
    }

    /// Withdraws the last [`cut_at`](Self::cut_at), and says whether it was still waiting.
    pub fn disarm(&self) -> bool {
        self.shared.trap.lock().take().is_some()
    }

    /// Whether the last [`cut_at`](Self::cut_at) is still waiting for its text.
    pub fn is_armed(&self) -> bool {
        self.shared.trap.lock().is_some()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, SeqCst);
        // Wakes the accepting thread.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
        self.cut_all();
    }
}

impl Shared {
    fn connect(self: &Arc<Self>, id: u64, client: TcpStream, target: u16) -> io::Result<()> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let [awaiting_reply, silent, cut_at_reply] = [false; 3].map(AtomicBool::new);
        let link = Arc::new(Link { client, server, awaiting_reply, silent, cut_at_reply });
        self.links.lock().insert(id, link.clone());
        for from_client in [true, false] {
            let (shared, link) = (self.clone(), link.clone());
            thread::spawn(move || {
                let _ = shared.pump(&link, from_client);
                // A silent connection does not pass on a close either.
                if !link.silent.load(SeqCst) {
                    link.cut();
                    shared.links.lock().remove(&id);
                }
            });
        }
        Ok(())
    }

    fn pump(&self, link: &Link, from_client: bool) -> io::Result<()> {
        let (mut from, mut to) = if from_client { (&link.client, &link.server) } else { (&link.server, &link.client) };
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = from.read(&mut buffer)?;
            let bytes = &buffer[..length];
            if bytes.is_empty() {
                return Ok(());
            } else if link.silent.load(SeqCst) {
                continue;
            } else if from_client {
                link.awaiting_reply.store(true, SeqCst);
                match self.spring_trap(bytes) {
                    Some(Cut::BeforeRequest) => return Ok(()),
                    Some(Cut::BeforeReply) => link.cut_at_reply.store(true, SeqCst),
                    None => {}
                }
            } else if link.cut_at_reply.load(SeqCst) {
                return Ok(());
            } else if link.awaiting_reply.swap(false, SeqCst) {
                self.round_trips.fetch_add(1, SeqCst);
            }
            to.write_all(bytes)?;
        }
    }

    fn spring_trap(&self, bytes: &[u8]) -> Option<Cut> {
        let sprung =
            self.trap.lock().take_if(|(text, _)| bytes.windows(text.len().max(1)).any(|window| window == text));
        sprung.map(|(_, when)| when)
    }
}

impl Link {
    fn cut(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}
