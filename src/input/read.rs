//! Choosing the parser for each input.

use std::io::Read;

use super::{
    documents::{self, Node},
    encoding::read_text,
    error::InputError,
    images::Images,
    list, objects,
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

    /// A source must have an image, a secret or a service account.
    pub fn read(&mut self, source: impl Read) -> Result<(), InputError> {
        let text = read_text(source, MAX_FILE)?;
        let before = self.mentions();
        let otherwise = if let Some(documents) = documents::parse::<Node>(&text)? {
            objects::collect(&documents, &mut self.images, &mut self.secrets)?;
            if let Some(whole) = &mut self.whole {
                whole.read(&text);
            }
            NO_POD_SPEC
        } else {
            list::collect(&text, &mut self.images)?;
            if text.trim().is_empty() {
                "it is empty"
            } else {
                "it has only comments, headings, untagged images or tables with no images"
            }
        };
        if self.mentions() == before { Err(InputError::NoImage(otherwise)) } else { Ok(()) }
    }

    fn mentions(&self) -> usize {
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
