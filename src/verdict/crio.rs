//! What CRI-O's error for an absent name shows of the `registries.conf` that it has loaded.

use crate::model::{
    Cause, Reference, Stage,
    crio::{
        CrioFault, CrioRoute, FullName, ListedSource, Serves, Source, SourceError, SourceState,
    },
    profile::{Address, RouteFault},
    runtime::RuntimeFault,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loaded {
    AsWritten,
    Other(Vec<ListedSource>),
    /// As it lists them for a digest, where the name has a tag.
    OtherForDigests(Vec<ListedSource>),
    /// It does not complete a short name that the files do.
    RefusesName,
    Unknown,
}

/// The other faults are in files that CRI-O reads for each pull.
pub fn may_end_with_a_reload(fault: &RouteFault) -> bool {
    let RouteFault::Runtime(RuntimeFault::Crio(fault)) = fault else { return false };
    matches!(
        **fault,
        CrioFault::ShortName { .. } | CrioFault::Blocked { .. } | CrioFault::BadLocation { .. }
    )
}

/// Whether the daemon trips over a table's location as the files say that it would.
pub fn confirms_bad_location(fault: &RouteFault, tried: &[SourceError]) -> bool {
    let RouteFault::Runtime(RuntimeFault::Crio(fault)) = fault else { return false };
    matches!(**fault, CrioFault::BadLocation { .. })
        && tried.iter().any(|source| source.is_misnamed)
}

/// `tried` and `cause` are from the daemon's error, for a name that `is_digest` or has a tag.
pub fn loaded(
    written: &CrioRoute,
    tried: &[SourceError],
    cause: Option<Cause>,
    is_digest: bool,
) -> Loaded {
    // Of several full names, only the last one's error is given.
    let name = match (written.names.last(), cause == Some(Cause::ShortName)) {
        (None, true) => return Loaded::AsWritten,
        (Some(_), true) => return Loaded::RefusesName,
        (Some(name), false) if !tried.is_empty() => name,
        _ => return Loaded::Unknown,
    };
    let is_asked = |source: &&Source| source.serves.is_none_or(|serves| serves.includes(is_digest));
    let expected: Vec<_> = name.sources.iter().filter(is_asked).collect();
    let listed = |(at, said)| listed_source(name, said, at + 1 == tried.len());
    let Some(listed) = tried.iter().enumerate().map(listed).collect::<Option<Vec<_>>>() else {
        return Loaded::Unknown;
    };
    let is_same = |(source, listed): (&&Source, &ListedSource)| {
        // Whether a mirror for the other form of name is blocked has not been worked out.
        let is_left_out = matches!(source.state, SourceState::ForOtherNames);
        (&source.name, source.is_insecure) == (&listed.name, listed.is_insecure)
            && (is_left_out || source.is_blocked() == listed.blocked_by.is_some())
    };
    if expected.len() == listed.len() && expected.iter().zip(&listed).all(is_same) {
        Loaded::AsWritten
    } else if written.names.len() > 1 {
        Loaded::Unknown
    } else if is_digest == name.reference.digest().is_some() {
        Loaded::Other(listed)
    } else {
        Loaded::OtherForDigests(listed)
    }
}

fn listed_source(full: &FullName, said: &SourceError, is_last: bool) -> Option<ListedSource> {
    let own_location = &full.sources.last()?.name;
    let is_pinged = |name: &Reference| {
        said.pinged.as_ref().is_none_or(|host| *host == Address::of_registry(&name.registry).host)
    };
    let name = match (&said.name, &said.pinged) {
        (Some(name), _) => name.name(),
        _ if is_pinged(own_location) => own_location.name(),
        _ if is_pinged(&full.reference) => full.reference.name(),
        (None, host) => format!("{}/{}", host.as_ref()?, full.reference.repository),
    };
    let name: Reference = format!("{name}{}", full.reference.suffix()).parse().ok()?;
    let written = full.sources.iter().find(|source| source.name == name);
    // An insecure source never fails over its certificate, nor for speaking plain HTTP.
    let was_verified = said.classified.as_ref().is_some_and(|found| {
        found.stage == Stage::Tls
            && found.host.as_ref().is_none_or(|host| host.name() == name.registry.name())
    }) && said.pinged.is_some();
    let blocked_by = said.is_blocked.then(|| {
        let as_written = written.filter(|source| source.is_blocked()).and_then(Source::fault);
        as_written.cloned().unwrap_or(CrioFault::Blocked { prefix: name.name(), file: None })
    });
    Some(ListedSource {
        is_insecure: written.is_some_and(|source| source.is_insecure) && !was_verified,
        serves: (!is_last).then_some(Serves::All),
        blocked_by,
        name,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        classify::crio_sources,
        model::{crio::Demand, profile::CertsDir},
        verdict::fixtures,
    };

    fn route(sources: &[(&str, bool, Option<Serves>)]) -> CrioRoute {
        let source = |&(name, is_insecure, serves): &(&str, _, _)| Source {
            name: format!("{name}:1").parse().unwrap(),
            is_insecure,
            serves,
            certs_dir: CertsDir { path: "/c".into(), exists: false },
            state: SourceState::Tried(fixtures::endpoint(fixtures::UPSTREAM)),
        };
        let reference = "r.test/app:1".parse().unwrap();
        let sources = sources.iter().map(source).collect();
        let name = FullName { reference, table: None, sources, demand: Demand::Nothing };
        CrioRoute { names: vec![name], ..CrioRoute::default() }
    }

    #[test]
    fn the_sources_that_the_daemon_lists_are_the_ones_that_count() {
        const MISS: &str = "reading manifest x in r.test/app: manifest unknown";
        const PLAIN: &str = "pinging container registry r.test: Get \"https://r.test/v2/\": \
            http: server gave HTTP response to HTTPS client";
        let both = format!("(Mirrors also failed: [m.test/app:x: EOF]): r.test/app:x: {MISS}");
        let own = ("r.test/app", false, None);
        let mirror = |serves| ("m.test/app", false, Some(serves));
        for (written, said, expected) in [
            (vec![own], MISS, "as written"),
            (vec![mirror(Serves::All), own], &both, "as written"),
            (vec![mirror(Serves::DigestOnly), own], MISS, "as written"),
            (vec![mirror(Serves::All), own], MISS, "r.test/app:1"),
            (vec![own], &both, "m.test/app:1 r.test/app:1"),
            (vec![("new.test/app", false, None)], PLAIN, "r.test/app:1"),
            (vec![("r.test/app", true, None)], PLAIN, "r.test/app:1"),
            (vec![("r.test/app", true, None)], MISS, "as written"),
            (vec![own], "registry r.test is blocked in /a or /b", "r.test/app:1 blocked"),
        ] {
            let tried = crio_sources(&format!("initializing source docker://r.test/app:x: {said}"));
            let found = match loaded(&route(&written), &tried, None, false) {
                Loaded::AsWritten => "as written".into(),
                Loaded::Other(sources) => {
                    assert!(sources.iter().all(|source| !source.is_insecure));
                    let show = |it: &ListedSource| {
                        format!("{}{}", it.name, it.blocked_by.as_ref().map_or("", |_| " blocked"))
                    };
                    sources.iter().map(show).collect::<Vec<_>>().join(" ")
                }
                other => format!("{other:?}"),
            };
            assert_eq!(found, expected, "{written:?}: {said}");
        }
    }

    #[test]
    fn a_short_name_is_refused_or_not_as_the_daemon_says() {
        let (resolves, refused) = (route(&[("r.test/app", false, None)]), CrioRoute::default());
        let short = Some(Cause::ShortName);
        assert_eq!(loaded(&resolves, &[], short, false), Loaded::RefusesName);
        assert_eq!(loaded(&refused, &[], short, true), Loaded::AsWritten);
        assert_eq!(loaded(&refused, &[SourceError::default()], None, true), Loaded::Unknown);
    }
}
