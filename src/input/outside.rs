//! The images that an object names outside its pod specs.

use super::{
    documents::Node,
    file::InputFile,
    full_names::{self, Found},
};
use crate::model::{Mention, Place};

/// Where a container's own text is.
const CONTAINER_TEXT: [&str; 3] = ["args", "command", "env"];
/// Nothing pulls what these name: documentation, and an image that is yet to be built.
const UNPULLED: [&str; 3] = ["_example", "description", "output"];

/// Which of an object's strings may name an image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// None here, but those of any container further in.
    Containers,
    Text,
    /// All, and an `image` is meant to be pulled.
    CustomResource,
    Nothing,
}

pub struct Named<'a> {
    pub name: &'a str,
    pub mention: Mention,
    pub place: Option<Place>,
}

impl Scope {
    /// The scope of the field `key`.
    pub fn within(self, key: &str) -> Self {
        match self {
            _ if UNPULLED.contains(&key) => Self::Nothing,
            Self::Containers | Self::CustomResource if CONTAINER_TEXT.contains(&key) => Self::Text,
            other => other,
        }
    }

    /// The images in one string. `label` is its key, its variable's name or the item before it.
    pub fn names<'a>(self, value: &'a Node, label: &'a str, file: &InputFile) -> Vec<Named<'a>> {
        let Node::Text(text, spot) = value else { return Vec::new() };
        if !spot.may_name_image || matches!(self, Self::Containers | Self::Nothing) {
            return Vec::new();
        }
        let is_field = self == Self::CustomResource && ["image", "imageName"].contains(&label);
        if is_field && full_names::is_full(text.trim()) {
            let place = file.place(spot.line);
            return vec![Named { name: text.trim(), mention: Mention::CustomResource, place }];
        }
        let named = |Found { name, lines_before }| {
            let place = file.place_in_string(spot.line, lines_before);
            Named { name, mention: Mention::Text, place }
        };
        full_names::in_text(text, label).map(named).collect()
    }
}
