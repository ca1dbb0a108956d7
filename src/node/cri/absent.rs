//! CRI in a client build. There is none to ask, so the type has no value.

use std::time::Duration;

use crate::model::{
    Digest, Identity, ImageName, Reference,
    observation::{Presence, PullError},
};

#[derive(Clone)]
pub enum Cri {}

impl Cri {
    pub async fn presence(&self, _: &ImageName) -> Presence {
        match *self {}
    }

    pub async fn image_id(&self, _: &ImageName) -> Option<String> {
        match *self {}
    }

    pub async fn images(&self, _: Duration) -> Option<Vec<(Reference, Digest)>> {
        match *self {}
    }

    pub async fn pull(&self, _: &ImageName, _: &Identity, _: Duration) -> Result<(), PullError> {
        match *self {}
    }
}
