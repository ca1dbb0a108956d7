//! Every link into the manual leads somewhere, also those that released alerts give.

use std::{fs, path::Path};

use super::{assert_none, source::regex};

const PAGES: [&str; 2] = ["*.md", "docs/**/*.md"];

fn anchors(page: &str) -> Vec<String> {
    let (heading, named) = (regex(r"(?m)^#+ (.*)"), regex(r#"<a id="([^"]+)">"#));
    let punctuation = regex(r"[^\w -]");
    let headings = heading
        .captures_iter(page)
        .map(|found| punctuation.replace_all(&found[1], "").to_lowercase().replace(' ', "-"));
    headings.chain(named.captures_iter(page).map(|found| found[1].to_owned())).collect()
}

fn leads_somewhere(from: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    let has_anchor = |page: String| anchors(&page).iter().any(|known| known == anchor);
    target.exists() && (anchor.is_empty() || fs::read_to_string(target).is_ok_and(has_anchor))
}

#[test]
fn each_link_between_pages_leads_somewhere() {
    let link = regex(r"\]\(([^):]+)\)");
    let mut faults = Vec::new();
    for page in PAGES.iter().flat_map(|pattern| glob::glob(pattern).unwrap()).flatten() {
        let text = fs::read_to_string(&page).unwrap();
        let broken = link.captures_iter(&text).filter(|found| !leads_somewhere(&page, &found[1]));
        faults.extend(broken.map(|found| format!("{}: {}", page.display(), &found[1])));
    }
    assert_none("broken links", faults);
}

#[test]
fn each_alerts_runbook_exists() {
    let alerts = fs::read_to_string("deploy/prometheus/alerts.yaml").unwrap();
    let runbook = regex(r"runbook_url: .*?([\w-]+\.md(?:#[\w-]+)?)(\{\{)?");
    // The rest of an anchor that ends in a template is a cause, and the page of causes has them all.
    let links = runbook.captures_iter(&alerts).filter(|found| found.get(2).is_none());
    let links: Vec<_> = links.map(|found| found[1].to_owned()).collect();
    assert!(!links.is_empty());
    let broken = links.into_iter().filter(|link| !leads_somewhere("docs/agent.md".as_ref(), link));
    assert_none("broken runbooks", broken);
}
