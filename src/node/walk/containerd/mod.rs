//! The steps of the walk that use containerd's store.

mod checker;
mod damage;
mod earlier_pulls;
mod held;
mod labels;
mod pipeline;
mod readings;
mod reuse;
mod room;
mod traffic;
mod unmount;

pub use checker::Checker;
pub use damage::{damage_of_image, reads_files};
pub use held::holdings;
pub use readings::Readings;
pub use traffic::{read_once, watch};
pub use unmount::StuckMount;
