//! The file that is being read, for saying where it names an image.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::patterns::regex;
use crate::model::{Place, text};

pub struct InputFile {
    name: String,
    /// The first line of each literal block of YAML. Only there does a string keep its lines.
    blocks: HashSet<usize>,
}

impl InputFile {
    pub fn new(name: &str, content: &str) -> Self {
        static HEADER: LazyLock<Regex> = LazyLock::new(|| regex(r"[:-] +\|[-+0-9]* *( #.*)?$"));
        let is_header = |line: &str| line.contains('|') && HEADER.is_match(line);
        let headers = (2..).zip(content.lines()).filter(|(_, line)| is_header(line));
        Self { name: text::printable(name, 1000), blocks: headers.map(|(next, _)| next).collect() }
    }

    /// Lines count from 1, and 0 is an unknown one.
    pub fn place(&self, line: usize) -> Option<Place> {
        (line > 0).then(|| Place { file: self.name.clone(), line })
    }

    /// Of what follows `lines_before` lines of the string that starts on line `start`.
    pub fn place_in_string(&self, start: usize, lines_before: usize) -> Option<Place> {
        self.place(start + if self.blocks.contains(&start) { lines_before } else { 0 })
    }
}
