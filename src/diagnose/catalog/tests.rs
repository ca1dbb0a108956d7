mod literals;
mod page;

use super::{Entry, entry};
use crate::model::Cause;

#[test]
fn the_wording_fits_an_event() {
    // The API server takes 1,024 bytes; the rest is for the image and the host.
    for &cause in Cause::ALL {
        let Entry { meaning, fix } = entry(cause);
        assert!(meaning.len() + fix.len() < 400, "{cause}");
    }
}
