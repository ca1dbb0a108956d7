//! The steps of one image's pull, and the stages that were skipped, for the text report.

use std::{
    io::{self, Write},
    time::Duration,
};

use super::layout::{self, DIM, FAILED, PASSED, WARNED};
use crate::{
    fleet::group_by,
    model::{ImageResult, Stage, Status, Step, text},
};

/// Two spaces, the mark, a space and the stage's name.
const DETAIL_COLUMN: usize = 14;
const TIME_WIDTH: usize = 8;

pub fn render(result: &ImageResult, verbose: bool, out: &mut dyn Write) -> io::Result<()> {
    // The first line already shows the name and the daemon.
    let is_routine = |(at, step): &(usize, &Step)| {
        // An earlier pull that is in the way is found only after the probe's own unpack.
        let is_later = step.stage >= Stage::Unpack
            && result.failure.as_ref().is_some_and(|failure| failure.stage < step.stage);
        step.status == Status::Pass && (is_later || (*at < 2 && step.stage < Stage::Config))
    };
    for (_, step) in result.trail.iter().enumerate().filter(|step| verbose || !is_routine(step)) {
        let (mark, style) = match step.status {
            _ if step.redirect => {
                writeln!(out, "  {DIM}→ {}{DIM:#}", step.detail)?;
                continue;
            }
            Status::Pass => ('✓', PASSED),
            Status::Fail => ('✗', FAILED),
            Status::Skip => ('?', WARNED),
        };
        let room = layout::width() - DETAIL_COLUMN - TIME_WIDTH;
        let lines = layout::wrap(&step.detail, room);
        write!(out, "  {style}{mark}{style:#} {:<10}{}", step.stage, lines[0])?;
        if step.duration_ms > 0 {
            let width =
                (room + TIME_WIDTH).saturating_sub(textwrap::core::display_width(&lines[0]) + 1);
            write!(
                out,
                " {DIM}{:>width$}{DIM:#}",
                text::duration(Duration::from_millis(step.duration_ms))
            )?;
        }
        writeln!(out)?;
        lines[1..].iter().try_for_each(|line| writeln!(out, "{:DETAIL_COLUMN$}{line}", ""))?;
    }
    skipped_stages(result, out)
}

fn skipped_stages(result: &ImageResult, out: &mut dyn Write) -> io::Result<()> {
    let skipped = result.stages.iter().filter_map(|it| Some((it.reason.as_deref()?, it.stage)));
    for group in group_by(skipped, |&(reason, _)| reason) {
        let stages = text::list(group.iter().map(|(_, stage)| stage));
        let paragraph = format!("{}: {stages}", group[0].0);
        for (at, line) in layout::wrap(&paragraph, layout::width() - 4).iter().enumerate() {
            writeln!(out, "  {DIM}{} {line}{DIM:#}", if at == 0 { '·' } else { ' ' })?;
        }
    }
    Ok(())
}
