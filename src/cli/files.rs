//! The files that `-f` names: a path, a directory, or `-` for standard input.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::error::UsageError;
use crate::input::{InputError, Inputs};

/// The ones that `kubectl apply` takes from a directory.
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_ENTRIES: usize = 100_000;

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

pub fn open(path: &Path) -> Result<Box<dyn Read>, InputError> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// What `read` makes of one file. An error names the file.
pub fn read_one<T>(
    path: &Path,
    read: impl FnOnce(Box<dyn Read>) -> Result<T, InputError>,
) -> Result<T, UsageError> {
    open(path).and_then(read).map_err(|source| error(path, source))
}

pub fn read(paths: &[PathBuf], inputs: &mut Inputs) -> Result<(), UsageError> {
    for path in paths {
        if path == Path::new("-") || !path.is_dir() {
            read_one(path, |source| inputs.read_file(&name_of(path), source))?;
            continue;
        }
        let before = inputs.mentions();
        for file in manifests_in(path)? {
            read_one(&file, |source| inputs.read_any_objects(&name_of(&file), source))?;
        }
        if inputs.mentions() == before {
            let why = "no .yaml, .yml or .json file in it has an object with an image";
            return Err(error(path, InputError::NoImage(why)));
        }
    }
    Ok(())
}

/// At any depth, in the order of their paths. It skips what is hidden, such as `.git`, and follows
/// no link to a directory.
fn manifests_in(root: &Path) -> Result<Vec<PathBuf>, UsageError> {
    let mut files = Vec::new();
    let mut directories = vec![root.to_owned()];
    let mut seen = 0;
    while let Some(directory) = directories.pop() {
        let unreadable = |why: io::Error| error(&directory, why.into());
        for entry in fs::read_dir(&directory).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            seen += 1;
            if seen > MAX_ENTRIES {
                return Err(error(root, InputError::TooMany(MAX_ENTRIES, "files")));
            }
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let path = entry.path();
            let extension = path.extension().unwrap_or_default();
            let is_manifest = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
            if entry.file_type().map_err(unreadable)?.is_dir() {
                directories.push(path);
            } else if is_manifest && (path.is_file() || !path.exists()) {
                // A broken link is kept, so that reading it says what is missing.
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

fn error(path: &Path, source: InputError) -> UsageError {
    UsageError::Input { name: name_of(path), source }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_gives_the_objects_of_its_manifests() {
        let root = tempfile::tempdir().unwrap();
        let pod = |image: &str| format!("kind: Pod\nspec:\n  containers:\n  - image: {image}\n");
        for (file, content) in [
            ("b/deep/web.YML", pod("web")),
            ("a.yaml", pod("api")),
            ("role.yaml", "kind: Role".into()),
            ("values.yaml", "replicas: 2".into()),
            ("empty.json", String::new()),
            ("notes.txt", pod("no")),
            (".git/old.yaml", pod("no")),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("loop")).unwrap();
        let mut inputs = Inputs::default();
        read(&[root.path().into()], &mut inputs).unwrap();
        let wanted = inputs.wanted().unwrap();
        let places = wanted.iter().map(|one| format!("{} {}", one.image, one.sources[0].place));
        let places = places.map(|line| line.replace(root.path().to_str().unwrap(), ""));
        assert_eq!(places.collect::<Vec<_>>(), ["api /a.yaml:4", "web /b/deep/web.YML:4"]);

        fs::write(root.path().join("bad.yaml"), "kind: Pod\nspec: a: b\n").unwrap();
        let error = read(&[root.path().into()], &mut Inputs::default()).unwrap_err().to_string();
        assert!(error.contains("bad.yaml: line 2: "), "{error}");
    }
}
