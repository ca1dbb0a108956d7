//! The steps of the walk that use containerd's store.

mod checker;
mod earlier_pulls;
mod held;
mod labels;
mod pipeline;
mod readings;
mod room;
mod traffic;
mod unmount;

pub use checker::Checker;
pub use held::holdings;
pub use readings::Readings;
pub use traffic::{glance, watch};
pub use unmount::StuckMount;
