//! The steps of a script that write files. A file appears whole or not at all.

use std::path::Path;

use super::{
    conditions::{CHANGED, UNCHANGED, unchanged},
    part::{Part, Written, require, require_program},
};
use crate::diagnose::remedy::{
    plan::{Edit, Input, JsonAddition, Line, Place, Plan, with_login},
    quote::{path_word, tag, word},
};

const CAN_WRITE: &str = r#"can_write() {
  while [ ! -e "$1" ] && [ ! -L "$1" ]; do set -- "$(dirname "$1")"; done
  if [ ! -d "$1" ] || [ ! -w "$1" ]; then stop "$1 is not a directory that can be written."; fi
}"#;

const IS_CERTIFICATE: &str = r#"check_certificate() {
  if [ ! -f "$1" ] || ! grep -q '^-----BEGIN CERTIFICATE-----[[:space:]]*$' <"$1" ||
    ! grep -q '^-----END CERTIFICATE-----[[:space:]]*$' <"$1" ||
    { command -v openssl >/dev/null && ! openssl x509 -noout <"$1"; }; then
    stop "$1 is not a file with a PEM certificate."
  fi
  if grep -q 'PRIVATE KEY' <"$1"; then stop "$1 has a private key in it."; fi
}"#;

fn can_write(file: &Path) -> String {
    format!("can_write {}", path_word(file.parent().unwrap_or(file)))
}

fn in_the_way(file: &Path) -> String {
    format!("{} exists, with other contents. Run pullprobe again.", file.display())
}

/// A step that adds `file`, unless `is_made`. It stops at anything else of that name.
fn add(file: &Path, effect: &str, is_made: String, commands: Vec<String>) -> Part {
    let name = path_word(file);
    let is_free = format!("{{ [ ! -e {name} ] && [ ! -L {name} ]; }} ||");
    let checks = [can_write(file), is_free].into_iter();
    Part {
        effect: format!("adds {}{effect}", file.display()),
        helpers: vec![CAN_WRITE, CHANGED],
        checks: checks.chain(require(&format!("  {is_made}"), &in_the_way(file))).collect(),
        commands,
        writes: Some(Written { file: name, is_made }),
        ..Part::default()
    }
}

/// It appears with its first file. It holds none but the plan's, or an undo would leave it behind.
pub fn new_directory(directory: &Path, plan: &Plan) -> Part {
    let names = plan.files().filter_map(|file| file.strip_prefix(directory).ok());
    let own: Vec<_> = names.map(|name| format!("! -name {}", path_word(name))).collect();
    let has_no_others = format!(
        "[ -z \"$(find {}/ -mindepth 1 {} ! -name '*.pullprobe-new' 2>/dev/null)\" ]",
        path_word(directory),
        own.join(" ")
    );
    let added = format!("Files were added to {}. Move them away first.", directory.display());
    Part {
        effect: format!("makes the directory {}", directory.display()),
        checks: require(&has_no_others, &in_the_way(directory)).into(),
        undo_checks: vec![format!("{has_no_others} ||"), format!("  refuse {}", word(&added))],
        ..Part::default()
    }
}

/// Without its file, a `hosts.toml` that has come to name it would fail every pull.
fn is_not_named(file: &Path, plan: &Plan, hosts_file: &str) -> Vec<String> {
    let hosts = file.with_file_name(hosts_file);
    let Some(name) = file.file_name().filter(|_| plan.files().all(|own| own != hosts)) else {
        return Vec::new();
    };
    let named = format!("{} now names {}.", hosts.display(), file.display());
    vec![
        format!("! grep -qsF {} {} ||", path_word(name.as_ref()), path_word(&hosts)),
        format!("  refuse {}", word(&named)),
    ]
}

pub fn copy(from: &Input, to: &Path, plan: &Plan, hosts_file: &str) -> Part {
    let variable = |name: &'static str, holds| (format!("\"${name}\""), Some((name, holds)));
    let (source, input) = match from {
        Input::CaAt(file) => (path_word(file), None),
        Input::Ca => variable("CA_FILE", "the CA's certificate in PEM form, from its owner"),
        Input::ClientCertificate => variable("CLIENT_CERT_FILE", "the client certificate, as PEM"),
        Input::ClientKey => variable("CLIENT_KEY_FILE", "its private key, as PEM"),
    };
    let (name, mode) = (path_word(to), if matches!(from, Input::ClientKey) { 600 } else { 644 });
    // cmp is not on every node.
    let is_made = format!("[ \"$(cat {name} 2>/dev/null)\" = \"$(cat <{source})\" ]");
    let commands =
        vec![format!("(umask 077 && cat <{source} >\"$new\")"), format!("chmod {mode} \"$new\"")];
    let mut part = add(to, &format!(", a copy of {source}"), is_made, commands);
    part.undo_checks = is_not_named(to, plan, hosts_file);
    let checks = if matches!(from, Input::ClientKey) {
        let is_pair = "key=$(openssl pkey -pubout -passin pass: <\"$CLIENT_KEY_FILE\") || key=none";
        let test = "[ \"$key\" = \"$(openssl x509 -noout -pubkey <\"$CLIENT_CERT_FILE\")\" ]";
        let pair = require(test, "CLIENT_KEY_FILE is not the unencrypted key of that certificate.");
        require_program("openssl").into_iter().chain([is_pair.into()]).chain(pair).collect()
    } else {
        part.helpers.push(IS_CERTIFICATE);
        vec![format!("check_certificate {source}")]
    };
    part.checks.splice(..0, checks);
    if let Some((variable, holds)) = input {
        part.needs = Some(format!("{variable}: a file with {holds}"));
        let message = format!("Set {variable} to a file with {holds}.");
        part.inputs.extend(require(&format!("[ -n \"${{{variable}:-}}\" ]"), &message));
    }
    part
}

pub fn link(target: &Path, link: &Path) -> Part {
    let (from, name) = (path_word(target), path_word(link));
    let commands = vec![format!("ln -s {from} \"$new\"")];
    let is_made = format!("[ \"$(readlink {name})\" = {from} ]");
    add(link, &format!(", a link to {}", target.display()), is_made, commands)
}

/// A comment by which a later run knows these very lines.
fn mark(lines: &[Line], beside: &str) -> String {
    let text: Vec<_> = lines.iter().map(Line::shown).collect();
    format!("# Added by pullprobe ({})", tag(&format!("{beside}{text:?}")))
}

fn has_mark(mark: &str, file: &str) -> String {
    format!("grep -qsxF {} {file}", word(mark))
}

/// The command that prints `lines` below their mark. It ends with `end`.
fn print(mark: &str, lines: &[Line], end: &str) -> Vec<String> {
    let argument = |line: &Line| match line {
        Line::Text(text) => word(text),
        Line::ProxyUrl { before, after, .. } => {
            format!("{}\"$proxy\"{}", word(before), word(after))
        }
    };
    let mut command = vec![format!("printf '%s\\n' {}", word(mark))];
    command.extend(lines.iter().map(|line| format!("  {}", argument(line))));
    let last = command.len() - 1;
    for (at, line) in command.iter_mut().enumerate() {
        line.push_str(if at == last { end } else { " \\" });
    }
    command
}

/// Takes the URL from the user, if one of `lines` has a proxy with a login.
fn with_proxy_url(mut part: Part, lines: &[Line]) -> Part {
    for line in lines {
        let Line::ProxyUrl { proxy, is_in_unit, .. } = line else { continue };
        let (form, usual) = (with_login(proxy), proxy.variable);
        part.needs = Some(format!("PROXY_URL, or else {usual}: {form}, percent-encoded"));
        part.inputs.extend([
            format!("proxy=${{PROXY_URL:-${{{usual}:-}}}}"),
            "case $proxy in".into(),
            r"  *[!A-Za-z0-9%:/@._~+=,\!*-]*) stop 'Percent-encode the login in PROXY_URL.' ;;"
                .into(),
            format!("  *@{}*) ;;", word(proxy.host.name())),
            format!("  *) stop {} ;;", word(&format!("Set PROXY_URL to {form}."))),
            "esac".into(),
        ]);
        if *is_in_unit {
            part.inputs.push("proxy=$(printf '%s\\n' \"$proxy\" | sed 's/%/%%/g')".into());
        }
    }
    part
}

pub fn create(file: &Path, lines: &[Line]) -> Part {
    let (name, mark) = (path_word(file), mark(lines, ""));
    let has_login = lines.iter().any(|line| matches!(line, Line::ProxyUrl { .. }));
    let mut commands = vec![r#"(umask 077 && printf '' >"$new")"#.to_owned()];
    commands.extend(print(&mark, lines, r#" >"$new""#));
    commands.extend((!has_login).then(|| r#"chmod 644 "$new""#.into()));
    with_proxy_url(add(file, "", has_mark(&mark, &name), commands), lines)
}

/// The probe chose the lines by number, so the file must still be as the probe found it.
pub fn edit(Edit { file, save_as, place, lines }: &Edit) -> Part {
    let source = path_word(&file.path);
    let mark = mark(lines, &format!("{file:?}"));
    let (kept, replaced) = match *place {
        Place::Top => (0, 0),
        Place::Under { line, .. } => (line, line),
        Place::InsteadOf { first, last, .. } => (first - 1, last),
        Place::End => (file.lines, file.lines),
    };
    let is_made = has_mark(&mark, &path_word(save_as.as_ref().unwrap_or(&file.path)));
    let mut part = match save_as {
        Some(copy) => {
            let effect = format!(", a copy of {} with one change", file.path.display());
            add(copy, &effect, is_made.clone(), Vec::new())
        }
        None => in_place(&file.path, is_made.clone()),
    };
    part.helpers.push(UNCHANGED);
    part.checks.extend(require_program("awk"));
    part.checks.extend([format!("{is_made} ||"), format!("  {}", unchanged(file))]);
    part.commands.extend([format!("cp -p {source} \"$new\""), "{".into()]);
    part.commands.extend((kept > 0).then(|| format!("  awk 'NR <= {kept}' {source}")));
    part.commands.extend((replaced > kept).then(|| {
        format!("  awk 'NR > {kept} && NR <= {replaced} {{ print \"# \" $0 }}' {source}")
    }));
    part.commands.extend(print(&mark, lines, "").iter().map(|line| format!("  {line}")));
    part.commands
        .extend((replaced < file.lines).then(|| format!("  awk 'NR > {replaced}' {source}")));
    part.commands.push(r#"} >"$new""#.into());
    // Not every awk reports a full disk.
    part.commands.push(format!("[ \"$(wc -l <\"$new\")\" -eq {} ]", file.lines + 1 + lines.len()));
    with_proxy_url(part, lines)
}

pub fn add_to_json(JsonAddition { file, at, text, .. }: &JsonAddition) -> Part {
    let name = path_word(file);
    let print = format!("printf '%s' {}", word(text));
    let Some((state, offset)) = at else {
        let is_made = format!("[ \"$(cat {name} 2>/dev/null)\" = {} ]", word(text));
        let commands =
            vec![format!("{{ {print} && echo; }} >\"$new\""), r#"chmod 644 "$new""#.into()];
        return add(file, "", is_made, commands);
    };
    let rest = format!("tail -c +{} {name}", offset + 1);
    let is_made = format!("[ \"$({rest} | head -c {})\" = {} ]", text.len(), word(text));
    let mut part = in_place(file, is_made.clone());
    part.helpers.push(UNCHANGED);
    part.checks.extend([format!("{is_made} ||"), format!("  {}", unchanged(state))]);
    part.commands = vec![
        format!("cp -p {name} \"$new\""),
        format!("{{ head -c {offset} {name} && {print} && {rest}; }} >\"$new\""),
        format!("[ \"$(wc -c <\"$new\")\" -eq {} ]", state.size + text.len() as u64),
    ];
    part
}

fn in_place(file: &Path, is_made: String) -> Part {
    let name = path_word(file);
    let has_one_name = format!("[ ! -L {name} ] && [ \"$(stat -c %h {name})\" = 1 ]");
    Part {
        effect: format!(
            "edits {}; if a tool generates that file, tell the tool too",
            file.display()
        ),
        helpers: vec![CAN_WRITE, CHANGED],
        checks: vec![
            can_write(file),
            format!("{{ {has_one_name}; }} ||"),
            format!("  changed {name}"),
        ],
        writes: Some(Written { file: name, is_made }),
        ..Part::default()
    }
}
