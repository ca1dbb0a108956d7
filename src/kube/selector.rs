//! A label selector as kubectl takes it, for objects that the API server does not have yet.

use std::sync::LazyLock;

use kube::core::{Expression, Selector};
use regex::Regex;

#[derive(Debug, thiserror::Error)]
#[error("give terms such as app=web, tier!=db, env in (a,b) or !canary, with commas between")]
pub struct InvalidSelector;

/// Its time is linear in the length of `text`.
pub fn parse(mut text: &str) -> Result<Selector, InvalidSelector> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        let test = r"\s*(?<sign>==?|!=)\s*(?<value>[\w.-]*)|\s+(?<set>in|notin)\s*\((?<values>[\w., -]*)\)";
        Regex::new(&format!(
            r"^\s*(?:!\s*(?<absent>[\w./-]+)|(?<key>[\w./-]+)(?:{test})?)\s*(?:,|$)"
        ))
        .expect("valid")
    });
    let mut expressions = Vec::new();
    while !text.trim().is_empty() {
        let term = TERM.captures(text).ok_or(InvalidSelector)?;
        let part = |name: &str| term.name(name).map_or("", |part| part.as_str());
        let key = part("key").to_owned();
        let values = || part("values").split(',').map(|value| value.trim().to_owned()).collect();
        expressions.push(match (part("sign"), part("set")) {
            ("=" | "==", _) => Expression::Equal(key, part("value").into()),
            ("!=", _) => Expression::NotEqual(key, part("value").into()),
            (_, "in") => Expression::In(key, values()),
            (_, "notin") => Expression::NotIn(key, values()),
            _ if key.is_empty() => Expression::DoesNotExist(part("absent").into()),
            _ => Expression::Exists(key),
        });
        text = &text[term[0].len()..];
    }
    Ok(expressions.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn every_form_of_kubectls_is_read() {
        let labels = [("app".into(), "web".into()), ("a.test/env".into(), "prod".into())].into();
        for (text, expected) in [
            ("app=web", Some(true)),
            ("app == db", Some(false)),
            ("app!=db,a.test/env in (test, prod),!canary,app", Some(true)),
            ("a.test/env notin (prod)", Some(false)),
            ("canary", Some(false)),
            ("app=web db", None),
            ("app in web", None),
        ] {
            let matches = parse(text).ok().map(|selector| selector.matches(&labels));
            assert_eq!(matches, expected, "{text}");
        }
    }
}
