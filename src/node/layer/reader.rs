//! Reading a layer's archive while it arrives, on a thread of its own.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use flate2::read::MultiGzDecoder;
use tokio::{sync::mpsc, task::JoinHandle};

/// A zstd window of 32 MiB. The usual levels take 8 MiB at most.
const MAX_WINDOW_LOG: u32 = 25;

/// Takes a layer in pieces, and makes a `T` of it. If it is dropped, the layer ends there.
pub struct LayerReader<T> {
    pieces: mpsc::Sender<Bytes>,
    outcome: JoinHandle<T>,
}

impl<T: Default + Send + 'static> LayerReader<T> {
    pub fn spawn(read: impl FnOnce(&mut dyn Read) -> T + Send + 'static) -> Self {
        let (pieces, receiver) = mpsc::channel(2);
        let mut layer = Pieces { receiver, current: Bytes::new() };
        Self { pieces, outcome: tokio::task::spawn_blocking(move || read(&mut layer)) }
    }

    /// False once it needs no more of the layer.
    pub async fn add(&self, piece: Bytes) -> bool {
        self.pieces.send(piece).await.is_ok()
    }

    pub async fn finish(self) -> T {
        drop(self.pieces);
        self.outcome.await.unwrap_or_default()
    }
}

struct Pieces {
    receiver: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(piece) = self.receiver.blocking_recv() else { return Ok(0) };
            self.current = piece;
        }
        (&mut self.current).reader().read(buffer)
    }
}

/// By its first bytes, as every runtime does.
pub fn decompress<'a>(mut layer: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = [0; 4];
    layer.read_exact(&mut magic)?;
    let layer = Read::chain(io::Cursor::new(magic), layer);
    Ok(match magic {
        [0x1f, 0x8b, 0x08, _] => Box::new(MultiGzDecoder::new(layer)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let mut decoder = zstd::Decoder::new(layer)?;
            decoder.window_log_max(MAX_WINDOW_LOG)?;
            Box::new(decoder)
        }
        _ => Box::new(layer),
    })
}
