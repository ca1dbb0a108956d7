//! A time in JSON, which Go reads only in the strictest form of RFC 3339.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    let clock = "([01]?[0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.,][0-9]+)?";
    Regex::new(&format!(
        "^([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})T{clock}(Z|[+-][0-9]{{2}}:[0-9]{{2}})$"
    ))
    .expect("valid")
});

/// Only its form matters: a pull never uses the value.
#[derive(Clone, Copy, Debug)]
pub struct GoTime;

impl<'de> Deserialize<'de> for GoTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let date =
            FORM.captures(&text).and_then(|parts| parts[1].parse::<jiff::civil::Date>().ok());
        date.map(|_| Self)
            .ok_or_else(|| D::Error::custom("a time is not like 2006-01-02T15:04:05Z"))
    }
}
