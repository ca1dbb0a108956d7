//! CRI-O's settings, routes and faults, as plain values.

mod fault;
mod profile;
mod registries;
mod route;

pub use fault::{CrioFault, CrioNotice, PolicyRule};
pub use profile::{CrioProfile, LAYOUT};
pub use registries::{Mirror, Registries, RegistryTable, Serves};
pub use route::{CrioRoute, Demand, FullName, ListedSource, Source, SourceError, SourceState};
