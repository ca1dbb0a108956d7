//! Choosing the parser for each input.

use std::io::Read;

use super::{
    documents::{self, Node},
    encoding::read_text,
    error::InputError,
    file::InputFile,
    images::Images,
    list,
    objects::Collector,
    release::Release,
    secrets::Secrets,
    wanted::{self, Wanted},
    whole::WholeObjects,
};

const MAX_FILE: u64 = 32 << 20;
const NO_POD_SPEC: &str = "no object in it has a pod spec with an image";

/// The files of one command. A workload in one may use a pull secret in another.
#[derive(Default)]
pub struct Inputs {
    images: Images,
    secrets: Secrets,
    /// Only for a release.
    whole: Option<WholeObjects>,
}

impl Inputs {
    /// For objects that are to be applied in `namespace`, unless they name another.
    pub fn for_release(namespace: &str) -> Self {
        let secrets = Secrets { namespace: Some(namespace.into()), ..Secrets::default() };
        Self { secrets, whole: Some(WholeObjects::default()), ..Self::default() }
    }

    /// A file must have an image, a secret or a service account.
    pub fn read_file(&mut self, name: &str, source: impl Read) -> Result<(), InputError> {
        let text = read_text(source, MAX_FILE)?;
        let file = InputFile::new(name, &text);
        if list::is_only_full_names(&text) {
            return list::collect_full_names(&text, &file, &mut self.images);
        }
        let before = self.mentions();
        let otherwise = if self.add_objects(&text, &file)? {
            NO_POD_SPEC
        } else {
            list::collect(&text, &file, &mut self.images)?;
            if text.trim().is_empty() {
                "it is empty"
            } else {
                "it has only comments, headings, untagged images or tables with no images"
            }
        };
        if self.mentions() == before { Err(InputError::NoImage(otherwise)) } else { Ok(()) }
    }

    /// For a file of a directory, which need name no image, and is never taken for a list.
    pub fn read_any_objects(&mut self, name: &str, source: impl Read) -> Result<(), InputError> {
        let text = read_text(source, MAX_FILE)?;
        self.add_objects(&text, &InputFile::new(name, &text)).map(drop)
    }

    #[cfg(any(test, fuzzing))]
    pub fn read(&mut self, source: impl Read) -> Result<(), InputError> {
        self.read_file("file", source)
    }

    /// False if the text is not of objects.
    fn add_objects(&mut self, text: &str, file: &InputFile) -> Result<bool, InputError> {
        let Some(documents) = documents::parse::<Node>(text)? else { return Ok(false) };
        let mut collector =
            Collector { file, images: &mut self.images, secrets: &mut self.secrets };
        documents.into_iter().try_for_each(|document| collector.object(&document, None))?;
        if let Some(whole) = &mut self.whole {
            whole.read(text);
        }
        Ok(true)
    }

    /// How often an image, a secret or a service account was named so far.
    pub fn mentions(&self) -> usize {
        self.images.mentions + self.secrets.mentions
    }

    /// In the order in which the images first appear. There is at least one.
    pub fn wanted(self) -> Result<Vec<Wanted>, InputError> {
        if self.images.all.is_empty() {
            return Err(InputError::NoImage(NO_POD_SPEC));
        }
        wanted::all(&self.images.all, &self.secrets)
    }

    /// It has at least one pod.
    pub fn release(self) -> Result<Release, InputError> {
        if self.images.all.is_empty() {
            return Err(InputError::NoImage(NO_POD_SPEC));
        }
        let namespace = self.secrets.namespace.clone().unwrap_or_default();
        Ok(Release::new(&self.images.all, self.secrets, self.whole.unwrap_or_default(), &namespace))
    }
}
