//! containerd's content store and snapshotter: using them without a trace, and reading what
//! kubelet's namespace holds.

pub mod bolt;
mod content;
mod downloads;
mod dry_unmount;

mod handle;
mod held;
pub mod holders;
mod images;
pub mod layer_files;
mod leases;
mod media_type;
mod mounting;
mod owner;
mod records;
mod scanners;
mod scratch;
mod sweep;
pub mod synthetic;
mod tmpmounts;
mod unpack;

pub use content::Writer;
pub use downloads::Downloads;
pub use dry_unmount::DryUnmount;
pub use handle::{Mounting, Store, StoreError};
pub use records::Record;
pub use scratch::Scratch;
pub use unpack::StoredLayer;
