//! A load balancer in front of the API server.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

pub const API: &str = "10.96.0.1";

#[derive(Clone)]
pub struct Balancer {
    pub port: u16,
    /// It closes a connection that has no bytes in either direction for this long.
    idle: Duration,
    /// For each connection and direction.
    bits_per_second: u64,
    sent: Arc<AtomicUsize>,
}

impl Balancer {
    pub fn start(address: Ipv4Addr, idle: Duration, bits_per_second: u64) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let balancer = Self { port, idle, bits_per_second, sent: Arc::default() };
        let shared = balancer.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || shared.relay(&client));
            }
        });
        balancer
    }

    /// The bytes that clients have sent.
    pub fn sent(&self) -> usize {
        self.sent.load(Ordering::Relaxed)
    }

    fn relay(&self, client: &TcpStream) {
        let Ok(server) = TcpStream::connect((API, 443)) else { return };
        let last_bytes = Mutex::new(Instant::now());
        thread::scope(|scope| {
            scope.spawn(|| self.pump(client, &server, &last_bytes, &self.sent));
            self.pump(&server, client, &last_bytes, &AtomicUsize::default());
        });
    }

    fn pump(
        &self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        last_bytes: &Mutex<Instant>,
        total: &AtomicUsize,
    ) {
        from.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
        let mut buffer = [0; 16 << 10];
        while last_bytes.lock().unwrap().elapsed() < self.idle {
            match from.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(count @ 1..) if to.write_all(&buffer[..count]).is_ok() => {
                    *last_bytes.lock().unwrap() = Instant::now();
                    total.fetch_add(count, Ordering::Relaxed);
                    let micros = count as u64 * 8_000_000 / self.bits_per_second;
                    thread::sleep(Duration::from_micros(micros));
                }
                _ => break,
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
