//! The images found so far, and who uses each.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::{error::InputError, secrets::SecretNames};
use crate::model::{Reference, text};

pub const MAX_IMAGES: usize = 10_000;
/// Twice the longest valid name, so that one that is merely too long fails alone.
const MAX_NAME: usize = 1024;

/// An image as the input wrote it. It need not be a valid name: a bad one fails its own probe.
pub struct Image {
    pub name: String,
    pub users: Vec<Rc<User>>,
}

/// A pod spec, or a line of a list.
#[derive(PartialEq, Eq, Hash)]
pub struct User {
    /// Such as `Job shop/migrate`.
    pub owner: Option<String>,
    /// Only a pod spec has any.
    pub secrets: Option<Rc<SecretNames>>,
}

/// Merges names that are equal once normalised, keeping the first spelling.
#[derive(Default)]
pub struct Images {
    pub all: Vec<Image>,
    /// How often any image was named.
    pub mentions: usize,
    /// Each spelling seen, and each normalised name.
    places: HashMap<String, usize>,
    credited: HashSet<(usize, Rc<User>)>,
}

impl Images {
    pub fn add(
        &mut self,
        image: &str,
        owner: Option<&str>,
        secrets: Option<&Rc<SecretNames>>,
    ) -> Result<(), InputError> {
        let place = match self.places.get(image) {
            Some(&place) => place,
            None => self.add_spelling(image)?,
        };
        let owner = owner.map(|owner| text::printable(owner, 400));
        let user = Rc::new(User { owner, secrets: secrets.cloned() });
        if self.credited.insert((place, user.clone())) {
            self.all[place].users.push(user);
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
