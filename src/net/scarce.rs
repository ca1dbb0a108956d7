//! Telling the probe's own shortages from the network's faults.

use std::io;

use rustix::io::Errno;

use crate::model::observation::Scarce;

/// The kind of an error that is the network's.
pub fn rule_out(error: &io::Error) -> Result<io::ErrorKind, Scarce> {
    match Errno::from_io_error(error) {
        Some(Errno::MFILE | Errno::NFILE) => Err(Scarce::Descriptors),
        Some(Errno::NOMEM | Errno::NOBUFS) => Err(Scarce::Memory),
        _ => Ok(error.kind()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptors_and_memory_are_the_probes_own() {
        for (errno, expected) in [
            (Errno::MFILE, Err(Scarce::Descriptors)),
            (Errno::NFILE, Err(Scarce::Descriptors)),
            (Errno::NOMEM, Err(Scarce::Memory)),
            (Errno::NOBUFS, Err(Scarce::Memory)),
            (Errno::CONNREFUSED, Ok(io::ErrorKind::ConnectionRefused)),
        ] {
            assert_eq!(rule_out(&errno.into()), expected);
        }
    }
}
