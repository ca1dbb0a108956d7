//! The probe that is sent to a node, which must fit that node's architecture.

use std::{
    env,
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use elf::{
    ElfBytes,
    abi::{ELFMAGIC, EM_AARCH64, EM_X86_64, PT_INTERP},
    endian::LittleEndian,
};
use flate2::{Compression, write::DeflateEncoder};
use tokio::sync::OnceCell;

pub use super::error::BadProbe;

/// In a probe, its loader's length and bytes follow this.
const MARK: &[u8] = include_bytes!("../../../loader/mark");
const PROBE: &str = "pullprobe";
const LINKER: &str = "ld.so";
/// Many times a release, with room for a debug build.
const MAX_PROBE_BYTES: u64 = 256 << 20;

pub struct Payload {
    /// As Kubernetes names it.
    pub architecture: &'static str,
    pub loader: Vec<u8>,
    /// Each with its name.
    pub files: Vec<(String, Arc<Vec<u8>>)>,
    upload: OnceCell<Vec<u8>>,
    is_dynamic: bool,
}

impl Payload {
    /// A static probe.
    pub fn read(path: &Path) -> Result<Self, BadProbe> {
        let payload = Self::parse(read_program(File::open(path)?)?)?;
        if payload.is_dynamic { Err(BadProbe::Dynamic) } else { Ok(payload) }
    }

    pub fn parse(program: Vec<u8>) -> Result<Self, BadProbe> {
        let elf = ElfBytes::<LittleEndian>::minimal_parse(&program);
        let elf = elf.map_err(|_| BadProbe::NotAProgram)?;
        let architecture = match elf.ehdr.e_machine {
            EM_X86_64 => "amd64",
            EM_AARCH64 => "arm64",
            _ => return Err(BadProbe::NotAProgram),
        };
        let is_dynamic = elf.segments().into_iter().flatten().any(|it| it.p_type == PT_INTERP);
        let loader = find_loader(&program).ok_or(BadProbe::NoLoader)?.into();
        let files = vec![(PROBE.into(), program.into())];
        Ok(Self { architecture, loader, files, upload: OnceCell::new(), is_dynamic })
    }

    /// This program if it is static, or else one beside it, or else this one with its libraries.
    pub fn find(architecture: &str) -> Option<Self> {
        let fits = |payload: &Self| payload.architecture == architecture;
        let own = own_path().ok().and_then(|path| Self::parse(fs::read(path).ok()?).ok());
        let beside = || {
            let name = format!("pullprobe-linux-{architecture}");
            Self::read(&own_directory().join(name)).ok().filter(fits)
        };
        match own.filter(fits) {
            Some(own) if !own.is_dynamic => Some(own),
            own => beside().or_else(|| own?.with_libraries()),
        }
    }

    /// glibc's dynamic linker lists them, as it does for `ldd`.
    fn with_libraries(mut self) -> Option<Self> {
        let mut own = Command::new(own_path().ok()?);
        let listed = own.arg("--version").env_clear().env("LD_TRACE_LOADED_OBJECTS", "1").output();
        for (name, path) in libraries(&String::from_utf8_lossy(&listed.ok()?.stdout)) {
            self.files.push((name.into(), fs::read(path).ok()?.into()));
        }
        self.files.iter().any(|(name, _)| name == LINKER).then_some(self)
    }

    /// What to run once the files are stored in the working directory.
    pub fn command(&self) -> Vec<String> {
        let linker =
            [&format!("./{LINKER}"), "--inhibit-cache", "--library-path", "."].map(String::from);
        let linker = linker.into_iter().filter(|_| self.is_dynamic);
        linker.chain([format!("./{PROBE}")]).collect()
    }

    /// The files as the loader reads them. They are compressed once, for all nodes.
    pub async fn upload(&self) -> &[u8] {
        let compress = async || {
            let files = self.files.clone();
            let work = move || {
                files.iter().map(|(_, bytes)| compressed(bytes)).collect::<Vec<_>>().concat()
            };
            tokio::task::spawn_blocking(work).await.expect("compressing does not panic")
        };
        self.upload.get_or_init(compress).await
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }
}

fn compressed(file: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    let bytes = encoder.write_all(file).and_then(|()| encoder.finish()).expect("writing to memory");
    [&(bytes.len() as u64).to_le_bytes()[..], &bytes].concat()
}

fn read_program(file: impl Read) -> Result<Vec<u8>, BadProbe> {
    let mut file = file.take(MAX_PROBE_BYTES + 1);
    let mut program = Vec::new();
    (&mut file).take(ELFMAGIC.len() as u64).read_to_end(&mut program)?;
    if program != ELFMAGIC {
        return Err(BadProbe::NotAProgram);
    }
    file.read_to_end(&mut program)?;
    if file.limit() == 0 { Err(BadProbe::TooLarge(MAX_PROBE_BYTES)) } else { Ok(program) }
}

/// Past any link, such as the one that krew makes.
fn own_path() -> std::io::Result<PathBuf> {
    env::current_exe()?.canonicalize()
}

pub(super) fn own_directory() -> PathBuf {
    own_path().ok().and_then(|path| Some(path.parent()?.into())).unwrap_or_default()
}

/// A probe is also a client, so it holds the mark once more, with no loader behind it.
fn find_loader(program: &[u8]) -> Option<&[u8]> {
    let marks = aho_corasick::AhoCorasick::new([MARK]).ok()?;
    marks.find_iter(program).find_map(|mark| {
        let (length, rest) = program[mark.end()..].split_first_chunk()?;
        rest.get(..u32::from_le_bytes(*length) as usize).filter(|it| it.starts_with(b"\x7fELF"))
    })
}

/// From lines such as `libc.so.6 => /lib/libc.so.6 (0x7f…)`. The linker itself has only a path.
fn libraries(listed: &str) -> impl Iterator<Item = (&str, &str)> {
    listed.lines().filter_map(|line| {
        let entry = line.trim().rsplit_once(" (0x")?.0;
        let (name, path) = entry.split_once(" => ").unwrap_or((entry, entry));
        path.starts_with('/').then_some((if name.starts_with('/') { LINKER } else { name }, path))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_linker_and_each_library_are_listed_and_the_kernels_own_is_not() {
        let listed = "\tlinux-vdso.so.1 (0x7ffd)\n\tlibc.so.6 => /my lib/libc-2.31.so (0x7f12)\n\
            \t/lib64/ld-linux-x86-64.so.2 (0x7f34)\n";
        let expected =
            [("libc.so.6", "/my lib/libc-2.31.so"), (LINKER, "/lib64/ld-linux-x86-64.so.2")];
        assert!(libraries(listed).eq(expected));
    }

    #[test]
    fn a_file_without_an_end_is_refused() {
        assert!(matches!(Payload::read("/dev/zero".as_ref()), Err(BadProbe::NotAProgram)));
        let endless = ELFMAGIC.chain(std::io::repeat(0));
        assert!(matches!(read_program(endless), Err(BadProbe::TooLarge(_))));
    }

    #[test]
    fn only_a_mark_with_a_program_behind_it_counts() {
        let marked = |bytes: &[u8]| [MARK, &[5, 0, 0, 0], bytes].concat();
        let program = [marked(b"other text"), marked(b"\x7fELF!?")].concat();
        assert_eq!(find_loader(&program), Some(&b"\x7fELF!"[..]));
        assert_eq!(find_loader(&marked(b"\x7fELF")), None);
        assert!(matches!(Payload::parse(program), Err(BadProbe::NotAProgram)));
    }
}
