//! The program that an image starts, by the first bytes of its file.

use std::fmt;

use crate::model::Quoted;

/// One of the files that a container's start leads through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// Inside the image, with its links followed.
    pub path: Quoted,
    /// What the container starts, if that is another file which leads here.
    pub started_as: Option<Quoted>,
    pub format: Format,
    /// A shell or an init starts it, and runs as a script what the kernel refuses.
    pub is_wrapped: bool,
    /// A handler in the node's `binfmt_misc` takes it.
    pub is_emulated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Elf(Processor),
    /// It starts with `#!` and an interpreter.
    Script,
    /// Text that does not. A byte order mark may stand before its `#!`.
    Text {
        has_byte_order_mark: bool,
    },
    Windows,
    MacOs,
    /// A runtime class runs these, and not the kernel.
    WebAssembly,
    Empty,
    Unknown,
}

/// What an ELF header says of the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor {
    pub machine: u16,
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

impl Format {
    /// How much of a file the kernel reads to choose how to run it.
    pub const HEAD_BYTES: u64 = 256;

    /// `head` is the file's first [`Self::HEAD_BYTES`].
    pub fn of(head: &[u8]) -> Self {
        match head {
            [] => Self::Empty,
            [0x7f, b'E', b'L', b'F', ..] => Processor::of(head).map_or(Self::Unknown, Self::Elf),
            _ if interpreter(head).is_some() => Self::Script,
            [0, b'a', b's', b'm', ..] => Self::WebAssembly,
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => Self::MacOs,
            _ if !head.contains(&0) => {
                Self::Text { has_byte_order_mark: head.starts_with("\u{feff}#!".as_bytes()) }
            }
            [b'M', b'Z', ..] => Self::Windows,
            _ => Self::Unknown,
        }
    }

    /// Whether a power loss can leave a sound file like this.
    pub fn may_be_damage(self) -> bool {
        matches!(self, Self::Empty | Self::Unknown)
    }
}

/// The words of a script's `#!` line, of which there is at least one.
pub fn interpreter(head: &[u8]) -> Option<Vec<&str>> {
    let line = head.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let words = line.utf8_chunks().next()?.valid().split([' ', '\t']);
    Some(words.filter(|word| !word.is_empty()).collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

impl Processor {
    fn of(head: &[u8]) -> Option<Self> {
        let (&class @ (1 | 2), &order @ (1 | 2)) = (head.get(4)?, head.get(5)?) else {
            return None;
        };
        let is_big_endian = order == 2;
        let read = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let machine = read(*head.get(18..)?.first_chunk()?);
        (machine != 0).then_some(Self { machine, is_64_bit: class == 2, is_big_endian })
    }

    /// Its name in an image's platform.
    pub fn architecture(self) -> Option<&'static str> {
        Some(match (self.machine, self.is_64_bit, self.is_big_endian) {
            (3, ..) => "386",
            (8, true, false) => "mips64le",
            (8, true, true) => "mips64",
            (8, false, false) => "mipsle",
            (8, false, true) => "mips",
            (20, ..) => "ppc",
            (21, _, false) => "ppc64le",
            (21, _, true) => "ppc64",
            (22, true, _) => "s390x",
            (22, false, _) => "s390",
            (40, ..) => "arm",
            (62, true, _) => "amd64",
            (62, false, _) => "amd64p32",
            (183, ..) => "arm64",
            (243, true, _) => "riscv64",
            (258, ..) => "loong64",
            _ => return None,
        })
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.architecture() {
            Some(name) => f.write_str(name),
            None => write!(f, "ELF machine {}", self.machine),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_bytes_give_the_format() {
        let text = |has_byte_order_mark| Format::Text { has_byte_order_mark };
        for (head, format) in [
            (&b""[..], Format::Empty),
            (b"#! /bin/sh -e\necho", Format::Script),
            (b"#!\necho", text(false)),
            (b"\n#!/bin/sh", text(false)),
            (b"\xef\xbb\xbf#!/bin/sh", text(true)),
            (b"MZ\x90\0", Format::Windows),
            (b"\xcf\xfa\xed\xfe\x0c\0", Format::MacOs),
            (b"\0asm\x01", Format::WebAssembly),
            (b"\x7fELF\x02\x01", Format::Unknown),
            (&[0; 64], Format::Unknown),
        ] {
            assert_eq!(Format::of(head), format, "{head:?}");
        }
    }

    #[test]
    fn the_machine_is_read_in_the_files_own_byte_order() {
        for (class, order, machine, name) in [
            (2, 1, [62, 0], "amd64"),
            (2, 2, [0, 22], "s390x"),
            (1, 1, [40, 0], "arm"),
            (2, 1, [21, 0], "ppc64le"),
            (2, 1, [43, 0], "ELF machine 43"),
        ] {
            let head = [&b"\x7fELF"[..], &[class, order], &[0; 12], &machine].concat();
            let Format::Elf(processor) = Format::of(&head) else { panic!("{name}") };
            assert_eq!(processor.to_string(), name);
        }
    }
}
