//! The files that `-f` names: a path, a directory, or `-` for standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::input::InputError;

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

pub fn open(path: &Path) -> Result<Box<dyn Read>, InputError> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}
