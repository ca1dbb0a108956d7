//! A saved answer, which `show` takes from anyone.

use super::inert::assert_inert;
use crate::{
    cli::show,
    render::{Detail, markdown},
};

pub fn show(data: &[u8]) {
    let Ok((answer, about)) = show::read(data) else { return };
    let mut lines = Vec::new();
    answer.write_lines(&mut lines).expect("writing to memory");
    assert_inert(&String::from_utf8(lines).expect("text"));
    for all in [false, true] {
        let detail = Detail { verbose: all, timeline: all };
        let mut page = Vec::new();
        markdown::render(&answer, &about, detail, &mut page).expect("writing to memory");
        let page = String::from_utf8(page).expect("text");
        assert_inert(&page);
        assert_no_markup(&page);
    }
    let mut json = Vec::new();
    answer.write_json(&about, &mut json).expect("writing to memory");
    let (again, _) = show::read(&json[..]).expect("what was written can be read");
    assert_eq!(again.verdict(), answer.verdict());
}

/// Outside its code, the page has nothing that could be a link, a mention or HTML.
fn assert_no_markup(page: &str) {
    let mut open = 0;
    let mut rest = page;
    while let Some(next) = rest.chars().next() {
        let run = rest.len() - rest.trim_start_matches('`').len();
        if run == 0 {
            assert!(open > 0 || !"@<>[]&*_\\/.!".contains(next), "{next} is outside code");
            assert!(open > 0 || !(next == '#' && rest.len() + 2 < page.len()), "a heading");
        } else if open == 0 {
            open = run;
        } else {
            assert!(run <= open, "a longer run could end a block");
            open = if run == open { 0 } else { open };
        }
        rest = &rest[run.max(next.len_utf8())..];
    }
    assert_eq!(open, 0);
}
