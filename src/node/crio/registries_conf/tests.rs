use super::*;
use crate::node::host::fixture;

const MAIN: &str = "/etc/containers/registries.conf";

fn loaded(files: &[(&str, &str)]) -> Registries {
    let (_base, root) = fixture(files);
    load(&root, MAIN.into(), vec!["/d".into()])
}

#[test]
fn the_longest_prefix_that_ends_at_a_separator_applies() {
    let all = loaded(&[(
        MAIN,
        "[[registry]]\nlocation = 'a.test'\n[[registry]]\nlocation = 'a.test/team/'\n\
         [[registry]]\nprefix = '*.b.test'\n[[registry]]\nprefix = '*.c.b.test'",
    )]);
    for (name, expected) in [
        ("a.test/app", Some("a.test")),
        ("a.test:5000/team/app", Some("a.test")),
        ("a.test/team/app", Some("a.test/team")),
        ("a.test/team", Some("a.test/team")),
        ("a.test/teams/app", Some("a.test")),
        ("a.tests/app", None),
        ("x.y.b.test:443/app", Some("*.b.test")),
        ("x.c.b.test/app", Some("*.c.b.test")),
        ("b.test/app", None),
        ("x.b.test.org/app", None),
        ("o.test/x.b.test/app", None),
    ] {
        assert_eq!(all.table_for(name).map(|table| &*table.prefix), expected, "{name}");
    }
}

#[test]
fn a_later_file_replaces_tables_lists_and_aliases() {
    let all = loaded(&[
        (
            MAIN,
            "unqualified-search-registries = ['a.test']\n[aliases]\nx = 'a.test/x'\ny = \
            'a.test/y'\n[[registry]]\nlocation = 'a.test'\n[[registry.mirror]]\nlocation = \
            'm.test'",
        ),
        (
            "/d/10.conf",
            "unqualified-search-registries = []\n[aliases]\nx = ''\n\
             [[registry]]\nlocation = 'a.test'\ninsecure = true\n\
             [[registry]]\nprefix = 'a.test'\nlocation = 'second.test'",
        ),
        ("/d/20.conf.bak", "unqualified-search-registries = ['b.test']"),
    ]);
    assert!(all.search.is_empty() && all.aliases.keys().eq(["y"]));
    assert_eq!(all.tables[0].to_string(), "a.test: a.test (insecure)");
    assert_eq!(all.tables[0].drops_mirrors_of, Some(MAIN.into()));
}

#[test]
fn the_old_format_is_converted() {
    let all = loaded(&[(
        MAIN,
        "[registries.search]\nregistries = ['a.test/']\n[registries.insecure]\n\
         registries = ['b.test']\n[registries.block]\nregistries = ['b.test', 'c.test']",
    )]);
    let tables: Vec<_> = all.tables.iter().map(ToString::to_string).collect();
    assert_eq!(tables, ["b.test: b.test (insecure) (blocked)", "c.test: c.test (blocked)"]);
    assert_eq!(all.search, ["a.test"]);
}

#[test]
fn what_keeps_crio_from_starting() {
    let mirror = "[[registry]]\nlocation = 'a.test'\n";
    for (text, expected) in [
        ("[[registry]\n".into(), "line 1"),
        ("[[registry]]\nlocation = 'https://a.test'".into(), "scheme"),
        ("[[registry]]\nprefix = 'a.test'".into(), "no location"),
        ("[[registry]]\nprefix = '*.a.test/b'".into(), "wildcard"),
        (format!("{mirror}insecure = 'true'"), "line 3"),
        (format!("{mirror}pull-from-mirror = 'all'"), "pull-from-mirror"),
        (format!("{mirror}[[registry.mirror]]\ninsecure = true"), "no location"),
        (format!("{mirror}[[registry.mirror]]\nlocation = 'm'\npull-from-mirror = 'x'"), "unknown"),
        (format!("{mirror}{mirror}blocked = true"), "differ"),
        (format!("{mirror}[registries.search]\nregistries = []"), "mixes"),
        ("unqualified-search-registries = ['a.test/b']".into(), "not a host"),
        ("[aliases]\n'a.test/x' = 'a.test/x'".into(), "alias"),
        ("[aliases]\nx = 'a.test/x:1'".into(), "alias"),
        ("[aliases]\nx = 'team/x'".into(), "alias"),
        ("short-name-mode = 'strict'".into(), "short-name-mode"),
    ] {
        let problem = parse(&text, MAIN.as_ref(), false).unwrap_err().to_string();
        assert!(problem.contains(expected), "{text}: {problem}");
    }
    assert!(parse("[registries.search]\nregistries = []", MAIN.as_ref(), true).is_err());
}

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let all = loaded(&[(MAIN, "\u{feff}unknown = 1\r\n[[registry]]\r\nlocation = 'a.test'\r\n")]);
    assert_eq!((all.tables.len(), all.invalid), (1, None));
}
