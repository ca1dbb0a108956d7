//! What the Go toolchain recorded in a program. Distributions build one containerd release with
//! different Go versions and defaults.

use std::{fs::File, path::Path};

use elf::{ElfStream, endian::AnyEndian};

use crate::model::profile::Version;

const MAX_INFO: u64 = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoBuild {
    pub version: Version,
    /// The `GODEBUG` switches that it runs with, unless its environment sets them.
    pub switches: String,
}

impl GoBuild {
    /// None unless it is an ELF file from Go 1.18 or later.
    pub fn of(program: &Path) -> Option<Self> {
        let mut file = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
        let section = *file.section_header_by_name(".go.buildinfo").ok()??;
        let (info, _) =
            file.section_data(Some(&section).filter(|it| it.sh_size <= MAX_INFO)?).ok()?;
        Self::parse(info)
    }

    /// After a header of 32 bytes and a length come the version, and then lines of settings.
    fn parse(info: &[u8]) -> Option<Self> {
        let (&length, rest) = info.get(32..)?.split_first()?;
        let (version, rest) = rest.split_at_checked(length.into())?;
        let version = Version::parse(str::from_utf8(version).ok()?.strip_prefix("go")?)?;
        let rest = String::from_utf8_lossy(rest);
        let switches = rest.lines().find_map(|line| line.strip_prefix("build\tDefaultGODEBUG="));
        Some(Self { version, switches: switches.unwrap_or_default().to_owned() })
    }
}
