//! containerd's content store and snapshotter: using them without a trace, and reading what
//! kubelet's namespace holds.

mod content;
mod downloads;
mod dry_unmount;
pub mod footprint;
mod handle;
mod held;
pub mod holders;
mod leases;
mod mounting;
mod owner;
mod scanners;
mod scratch;
mod sweep;
pub mod synthetic;
mod tmpmounts;
mod unpack;

pub use downloads::Downloads;
pub use dry_unmount::DryUnmount;
pub use handle::{Mounting, Store, StoreError};
pub use held::chain_ids;
pub use scratch::Scratch;
pub use unpack::StoredLayer;
