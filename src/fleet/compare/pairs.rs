//! Matching the results of two reports by image.

use std::collections::{HashMap, HashSet};

use crate::model::{ImageResult, Reference, Report};

/// One image's result in each report that has it.
pub struct Pair<'a> {
    pub image: &'a str,
    pub results: [Option<&'a ImageResult>; 2],
}

/// The images in `asked`, or all if it is empty, in the order of their first appearance.
pub fn pairs<'a>(reports: [&'a Report; 2], asked: &'a [String]) -> Vec<Pair<'a>> {
    let mut by_image = HashMap::<_, [Vec<_>; 2]>::new();
    for (side, report) in reports.iter().enumerate() {
        for result in &report.results {
            by_image.entry(normalised(&result.image)).or_default()[side].push(result);
        }
    }
    let reported = reports.iter().flat_map(|report| &report.results).map(|result| &result.image);
    let mut seen = HashSet::new();
    let mut pairs = Vec::new();
    for image in asked.iter().chain(reported.filter(|_| asked.is_empty())) {
        let key = normalised(image);
        let sides = by_image.remove(&key).unwrap_or_default();
        if !seen.insert(key) {
            continue;
        }
        // An image has several results if it was probed with different secrets.
        for at in 0..sides[0].len().max(sides[1].len()).max(1) {
            let results = sides.each_ref().map(|side| side.get(at).or(side.last()).copied());
            pairs.push(Pair { image, results });
        }
    }
    pairs
}

fn normalised(image: &str) -> String {
    image.parse::<Reference>().map_or_else(|_| image.to_owned(), |reference| reference.to_string())
}
