//! The images found so far, and who uses each.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    rc::Rc,
};

use super::{error::InputError, secrets::SecretNames};
use crate::model::{Mention, Place, Reference, text};

pub const MAX_IMAGES: usize = 10_000;
/// Twice the longest valid name, so that one that is merely too long fails alone.
const MAX_NAME: usize = 1024;

/// An image as the input wrote it. It need not be a valid name: a bad one fails its own probe.
pub struct Image {
    pub name: String,
    pub users: Vec<Rc<User>>,
}

/// A pod spec, another part of an object, or a line of a list.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct User {
    /// Such as `Job shop/migrate`.
    pub owner: Option<String>,
    /// Only an object has any.
    pub secrets: Option<Rc<SecretNames>>,
    pub object: Option<Rc<ObjectId>>,
    pub place: Option<Place>,
    pub mention: Mention,
}

/// A Kubernetes object, as the input names it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ObjectId {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl ObjectId {
    /// `metadata` gives a field of the object's metadata.
    pub fn new<'a>(kind: &str, metadata: impl Fn(&str) -> Option<&'a str>) -> Self {
        let shown = |text: &str| text::printable(text, 400);
        let field = |key| metadata(key).filter(|text| !text.is_empty()).map(shown);
        let name = field("name").or_else(|| field("generateName"));
        Self { kind: shown(kind), namespace: field("namespace"), name }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.namespace, &self.name) {
            (Some(namespace), Some(name)) => write!(f, "{} {namespace}/{name}", self.kind),
            (None, Some(name)) => write!(f, "{} {name}", self.kind),
            (_, None) => f.write_str(&self.kind),
        }
    }
}

/// Merges names that are equal once normalised, keeping the first spelling.
#[derive(Default)]
pub struct Images {
    pub all: Vec<Image>,
    /// How often any image was named.
    pub mentions: usize,
    /// Each spelling seen, and each normalised name.
    places: HashMap<String, usize>,
    credited: HashSet<(usize, User)>,
}

impl Images {
    pub fn add(&mut self, image: &str, user: User) -> Result<(), InputError> {
        let place = match self.places.get(image) {
            Some(&place) => place,
            None => self.add_spelling(image)?,
        };
        let owner = user.owner.as_deref().map(|owner| text::printable(owner, 400));
        let user = User { owner, ..user };
        // Of a user's several lines for one image, only the first is kept.
        if self.credited.insert((place, User { place: None, ..user.clone() })) {
            self.all[place].users.push(user.into());
        }
        self.mentions += 1;
        Ok(())
    }

    fn add_spelling(&mut self, image: &str) -> Result<usize, InputError> {
        if image.len() > MAX_NAME {
            return Err(InputError::NameTooLong(MAX_NAME));
        }
        let normal =
            image.parse::<Reference>().map_or_else(|_| image.to_owned(), |r| r.to_string());
        let place = *self.places.entry(normal).or_insert(self.all.len());
        if place == MAX_IMAGES {
            return Err(InputError::TooMany(MAX_IMAGES, "images"));
        }
        if place == self.all.len() {
            self.all.push(Image { name: image.to_owned(), users: Vec::new() });
        }
        self.places.insert(image.to_owned(), place);
        Ok(place)
    }
}
