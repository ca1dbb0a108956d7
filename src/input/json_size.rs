//! Bounding JSON before it is parsed into memory, where a value takes up to 100 times its text.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess};

use super::{documents::MAX_ITEMS, error::InputError};

/// More than 64 MiB of a report have, as `-o json` prints it.
const MAX_VALUES: usize = 3_000_000;

/// Malformed JSON passes, so that its parser can say what is wrong with it.
pub fn check_json_size(json: &[u8]) -> Result<(), InputError> {
    let mut count = Count::default();
    let _ = count.deserialize(&mut serde_json::Deserializer::from_slice(json));
    count.breach.map_or(Ok(()), Err)
}

#[derive(Default)]
struct Count {
    values: usize,
    breach: Option<InputError>,
}

impl Count {
    /// Counts one value, which is the last so far of `items` in its list or map.
    fn add<E: de::Error>(&mut self, items: usize) -> Result<(), E> {
        self.values += 1;
        self.breach = Some(if items > MAX_ITEMS {
            InputError::TooMany(MAX_ITEMS, "items in one place")
        } else if self.values > MAX_VALUES {
            InputError::TooMany(MAX_VALUES, "values")
        } else {
            return Ok(());
        });
        Err(E::custom("too large"))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Count {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, _: $type) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> de::Visitor<'de> for &mut Count {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        let mut items = 0;
        while access.next_element_seed(&mut *self)?.is_some() {
            items += 1;
            self.add(items)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        let mut items = 0;
        while access.next_key::<IgnoredAny>()?.is_some() {
            access.next_value_seed(&mut *self)?;
            items += 1;
            self.add(items)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_in_one_place_and_in_all() {
        let list = |item: &str, count| format!("[{}]", vec![item; count].join(","));
        let check = |json: String| check_json_size(json.as_bytes()).map_err(|why| why.to_string());
        assert_eq!(check(list(r#"{"a": [null, true, -1, 0.5, "b"]}"#, MAX_ITEMS)), Ok(()));
        assert!(check(list("0", MAX_ITEMS + 1)).unwrap_err().contains("100000 items"));
        assert!(check(list(&list("0", 2000), 1500)).unwrap_err().contains("3000000 values"));
    }
}
