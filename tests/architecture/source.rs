//! The crate's files, without their comments, literals and tests, and the paths that they name.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};

pub struct Crate {
    /// By module.
    pub files: BTreeMap<String, File>,
}

pub struct File {
    pub path: String,
    /// Such as `node::net`. The root's is empty.
    pub module: String,
    pub children: Vec<String>,
    pub uses: Vec<Use>,
    /// The names that it defines, outside any block.
    items: Vec<String>,
    /// All but the `use` items.
    pub code: String,
}

/// One leaf of a `use` tree.
pub struct Use {
    pub path: String,
    /// What it is called here, or `*`.
    pub name: String,
    pub is_public: bool,
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

pub fn join(module: &str, rest: &str) -> String {
    format!("{module}::{rest}").trim_matches(':').to_owned()
}

pub fn is_within(module: &str, ancestor: &str) -> bool {
    module.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

impl Crate {
    /// Follows the `mod` items from `src/lib.rs`, and so passes over the files that only tests use.
    pub fn read(read: impl Fn(&str) -> Option<String>) -> Self {
        let (mut files, mut pending) = (BTreeMap::new(), vec![String::new()]);
        while let Some(module) = pending.pop() {
            let stem = if module.is_empty() { "lib".into() } else { module.replace("::", "/") };
            let (text, path) = [format!("src/{stem}.rs"), format!("src/{stem}/mod.rs")]
                .into_iter()
                .find_map(|path| Some((read(&path)?, path)))
                .unwrap_or_else(|| panic!("the module {module} has no file"));
            let file = File::parse(path, module.clone(), &text);
            pending.extend(file.children.iter().map(|child| join(&module, child)));
            files.insert(module, file);
        }
        Self { files }
    }

    pub fn of(files: &[(&str, &str)]) -> Self {
        Self::read(|wanted| Some(files.iter().find(|(path, _)| *path == wanted)?.1.into()))
    }
}

impl File {
    fn parse(path: String, module: String, text: &str) -> Self {
        static MOD: LazyLock<Regex> = LazyLock::new(|| regex(r"\bmod (\w+);"));
        static ITEM: LazyLock<Regex> = LazyLock::new(|| {
            let kind = "struct|enum|trait|type|fn|const|static";
            regex(&format!(r"(?m)(?:^|; )(?:pub\S* )?(?:async |const )?(?:{kind}) (\w+)"))
        });
        static USE: LazyLock<Regex> =
            LazyLock::new(|| regex(r"(\bpub(?:\([^)]*\))? )?\buse\s+([^;]+);"));
        let code = without_tests(&without_comments_and_literals(text));
        let uses =
            USE.captures_iter(&code).flat_map(|item| leaves(&item[2], item.get(1).is_some()));
        Self {
            path,
            module,
            children: MOD.captures_iter(&code).map(|item| item[1].to_owned()).collect(),
            uses: uses.collect(),
            items: ITEM.captures_iter(&code).map(|item| item[1].to_owned()).collect(),
            code: USE.replace_all(&code, "").into_owned(),
        }
    }

    /// The paths outside `use` items. A lone name counts if it reads as a type or a call.
    pub fn inline_paths(&self) -> impl Iterator<Item = &str> {
        static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"(\.*)(\w+(?:::\w+)*)([(!]?)"));
        PATH.captures_iter(&self.code).filter_map(|found| {
            let (_, [dots, path, call]) = found.extract();
            let is_item = path.contains("::") || path.starts_with(char::is_uppercase);
            (dots != "." && (is_item || !call.is_empty())).then_some(path)
        })
    }

    /// Every path, with a first segment that a `use` brought in spelled out.
    pub fn full_paths(&self) -> impl Iterator<Item = String> {
        let inline = self.inline_paths().map(|path| {
            let (first, rest) = path.split_once("::").unwrap_or((path, ""));
            self.use_of(first).map_or(path.to_owned(), |found| join(&found.path, rest))
        });
        self.uses.iter().map(|found| found.path.clone()).chain(inline)
    }

    pub fn use_of(&self, name: &str) -> Option<&Use> {
        self.uses.iter().find(|found| found.name == name)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.items.iter().any(|item| item == name)
    }

    /// The name and the fields of each struct and enum.
    pub fn types(&self) -> Vec<(&str, &str)> {
        static TYPE: LazyLock<Regex> = LazyLock::new(|| regex(r"\b(?:struct|enum) (\w+)"));
        let names = TYPE.captures_iter(&self.code).filter_map(|item| item.get(1));
        names.map(|name| (name.as_str(), item(&self.code[name.end()..]))).collect()
    }
}

/// The code and its literals, without the comments and the tests at its end.
pub fn without_comments(text: &str) -> String {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let keep_literal = |found: &Captures| {
        if found[0].starts_with('/') { String::new() } else { found[0].to_owned() }
    };
    SKIPPED.replace_all(code, keep_literal).into_owned()
}

/// A comment or a literal.
static SKIPPED: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = [
        r"//[^\n]*",
        r"/\*.*?\*/",
        r###"\b[bc]?r(##".*?"##|#".*?"#|".*?")"###,
        r#""(\\.|[^"\\])*""#,
        r"'(\\.[^']*|[^'\\])'",
    ];
    regex(&format!("(?s){}", kinds.join("|")))
});

fn without_comments_and_literals(text: &str) -> String {
    SKIPPED.replace_all(text, " ").into_owned()
}

fn without_tests(code: &str) -> String {
    static TEST_ITEM: LazyLock<Regex> = LazyLock::new(|| {
        let attributes = r"#\[cfg\((all\()?test\b[^\]]*\](\s*#\[[^\]]*\])*";
        regex(&format!(r"{attributes}\s*(pub\S* )?(mod|use|fn|impl)\b"))
    });
    let Some(start) = TEST_ITEM.find(code) else { return code.to_owned() };
    let rest = &code[start.end()..];
    code[..start.start()].to_owned() + &without_tests(&rest[item(rest).len()..])
}

/// `code` up to the semicolon or the brace that ends the item with which it starts.
fn item(code: &str) -> &str {
    let mut depth = 0;
    let end = code.find(|c| {
        depth += i32::from("{[(".contains(c)) - i32::from("}])".contains(c));
        depth == 0 && "};".contains(c)
    });
    end.map_or(code, |end| &code[..=end])
}

fn leaves(tree: &str, is_public: bool) -> Vec<Use> {
    let (mut prefixes, mut leaves) = (vec![String::new()], Vec::new());
    for piece in tree.split_inclusive(['{', ',', '}']) {
        let text = piece.trim_end_matches(['{', ',', '}']).trim();
        let (text, alias) = text.split_once(" as ").map_or((text, None), |(a, b)| (a, Some(b)));
        let path = join(prefixes.last().unwrap(), text);
        if piece.ends_with('{') {
            prefixes.push(path);
            continue;
        }
        if !text.is_empty() {
            let path = path.trim_end_matches("::self").to_owned();
            let name = alias.or(path.rsplit("::").next()).unwrap().to_owned();
            leaves.push(Use { path, name, is_public });
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    leaves
}

#[test]
fn trees_and_inline_paths_are_spelled_out() {
    let text = "use std::{io::{self, Read}, time::Instant as Clock, net::*};
        fn f() { x.y(); io::stdin(); Clock::now() }";
    let file = File::parse(String::new(), String::new(), text);
    let paths: Vec<_> = file.full_paths().collect();
    assert_eq!(paths[..4], ["std::io", "std::io::Read", "std::time::Instant", "std::net::*"]);
    assert_eq!(paths[4..], ["f", "std::io::stdin", "std::time::Instant::now"]);
}

#[test]
fn comments_literals_and_tests_are_not_code() {
    let text = r##"// use a::comment;
        const X: (char, &'static str, &str) = ('"', "a::string \" //", r#"a::"raw"::b"#);
        #[cfg(test)] mod tests { use a::test; fn f() { '}'; a::call() } }
        #[cfg(test)] mod samples;
        mod real;
        use a::real;"##;
    let file = File::parse(String::new(), String::new(), text);
    assert_eq!(file.full_paths().collect::<Vec<_>>(), ["a::real", "X"]);
    assert_eq!(file.children, ["real"]);
}

#[test]
fn a_type_ends_with_its_fields() {
    let text = "struct A([u8; 2], String); enum B { C { d: u8 }, E(F) } fn g(h: &str) {}";
    let file = File::parse(String::new(), String::new(), text);
    assert_eq!(file.types(), [("A", "([u8; 2], String);"), ("B", " { C { d: u8 }, E(F) }")]);
}
