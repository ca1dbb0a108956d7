//! Reading a layer's archive in the probe, with nothing written.

mod contents;
mod footprint;
mod reader;
mod store;

pub use contents::{Contents, Hashing, examine};
pub use footprint::{Counter, Space, UNCOMPRESSED};
pub use reader::{LayerReader, decompress};
pub use store::LayerStore;
