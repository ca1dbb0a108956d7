//! What to probe: each image once for each set of logins that its users have for it.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    error::InputError,
    images::{Image, MAX_IMAGES},
    secrets::{Given, Secrets},
};
use crate::model::{Mention, PodSecret, PullSecrets, Reference, Secret, SecretState, Source};

/// A secret counts once for each image that it is given with.
const MAX_SECRET_BYTES: u64 = 64 << 20;

#[derive(Debug, Default)]
#[expect(clippy::struct_field_names, reason = "`wanted_by` is the report's name for it")]
pub struct Wanted {
    /// As the input wrote it. It need not be a valid name: a bad one fails its own probe.
    pub image: String,
    /// The objects that use it, such as `Job shop/migrate`. Empty for a plain list.
    pub wanted_by: Vec<String>,
    /// Of those objects, where they name one.
    pub namespaces: BTreeSet<String>,
    /// Where each of them names it.
    pub sources: Vec<Source>,
    /// The surest way in which any does.
    pub mention: Mention,
    pub secrets: PullSecrets,
    /// Secrets that those objects name, and that kubelet ignores for their type.
    pub ignored_secrets: Vec<PodSecret>,
}

/// What of a pod's secrets decides a pull of one image. Copies of a secret are equal in it.
#[derive(PartialEq, Eq, Hash)]
struct Logins {
    usable: Vec<(String, Secret)>,
    /// The secrets that kubelet cannot parse, or ignores.
    unusable: Vec<String>,
}

pub fn all(images: &[Image], secrets: &Secrets) -> Result<Vec<Wanted>, InputError> {
    let mut all = Vec::<Wanted>::new();
    let mut secret_bytes = 0;
    for image in images {
        let reference = image.name.parse().ok();
        let mut by_names = HashMap::new();
        let mut by_logins = HashMap::new();
        let mut credited = HashSet::new();
        let mut users: Vec<_> = image.users.iter().collect();
        users.sort_by_key(|user| user.mention);
        // A pod spec shows how an image is pulled, which an argument does not.
        if users.first().is_some_and(|surest| surest.mention != Mention::Text) {
            users.retain(|user| user.mention != Mention::Text);
        }
        for user in users {
            let place = if let Some(&place) = by_names.get(&user.secrets) {
                place
            } else {
                let given =
                    user.secrets.as_ref().map(|pod| secrets.given_to(pod)).unwrap_or_default();
                secret_bytes += given.bytes as u64;
                if secret_bytes > MAX_SECRET_BYTES {
                    return Err(InputError::TooMuchSecretData(MAX_SECRET_BYTES));
                }
                let new = Wanted { mention: user.mention, ..Wanted::new(&image.name, given) };
                let place = *by_logins.entry(new.logins(reference.as_ref())).or_insert(all.len());
                match all.get_mut(place) {
                    // A refusal is a sure failure if one user can have no further login.
                    Some(old) if new.is_surer_than(old) => old.secrets = new.secrets,
                    Some(_) => {}
                    None if place == MAX_IMAGES => {
                        return Err(InputError::TooMany(MAX_IMAGES, "images"));
                    }
                    None => all.push(new),
                }
                by_names.insert(&user.secrets, place);
                place
            };
            if credited.insert((place, &user.owner)) {
                let object = user.owner.clone().unwrap_or_default();
                all[place].sources.extend(user.place.clone().map(|place| Source { object, place }));
                all[place].wanted_by.extend(user.owner.clone());
                all[place]
                    .namespaces
                    .extend(user.object.as_ref().and_then(|it| it.namespace.clone()));
            }
        }
    }
    Ok(all)
}

impl Wanted {
    fn new(image: &str, given: Given) -> Self {
        let mut secrets = given.secrets.merged();
        secrets.unread.extend(given.unknown_account);
        let mut ignored_secrets = given.secrets.0;
        ignored_secrets.retain(|secret| matches!(secret.state, SecretState::WrongType(_)));
        Self { image: image.into(), secrets, ignored_secrets, ..Self::default() }
    }

    fn logins(&self, reference: Option<&Reference>) -> Logins {
        let usable = reference.into_iter().flat_map(|image| self.secrets.keyring.lookup(image));
        let malformed = self.secrets.malformed.iter().map(|problem| problem.source.to_string());
        Logins {
            usable: usable.map(|login| (login.username, login.secret)).collect(),
            unusable: malformed
                .chain(self.ignored_secrets.iter().map(ToString::to_string))
                .collect(),
        }
    }

    fn is_surer_than(&self, other: &Self) -> bool {
        self.mention == other.mention
            && self.secrets.unread.is_empty()
            && !other.secrets.unread.is_empty()
    }
}
