//! The loader's decompression, against the library that compresses for it.

#[expect(clippy::large_stack_arrays, reason = "the loader has no heap")]
#[path = "../../loader/inflate.rs"]
mod inflate;

use std::io::Write;

use flate2::{Compression, write::DeflateEncoder};
use proptest::{collection::vec, prelude::*};

fn inflated(compressed: &[u8]) -> Option<Vec<u8>> {
    let mut input = compressed.iter().copied().chain([0, 0]);
    let mut output = Vec::new();
    inflate::inflate(|| input.next(), |piece| output.write_all(piece).ok())?;
    Some(output)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn what_is_compressed_comes_back_and_damage_is_no_crash(
        runs in vec((vec(any::<u8>(), 0..300), 1..40_usize), 0..30),
        level in 0..=9_u32,
        damaged: prop::sample::Index,
    ) {
        let file: Vec<u8> = runs.iter().flat_map(|(bytes, times)| bytes.repeat(*times)).collect();
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(level));
        encoder.write_all(&file).unwrap();
        let mut compressed = encoder.finish().unwrap();
        prop_assert_eq!(inflated(&compressed), Some(file));
        *damaged.get_mut(&mut compressed) ^= 0x55;
        inflated(&compressed);
    }
}
