#![no_main]

#[path = "../../loader/inflate.rs"]
mod inflate;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut input = data.iter().copied();
    let mut written = 0;
    inflate::inflate(
        || input.next(),
        |piece| {
            written += piece.len();
            Some(())
        },
    );
    // DEFLATE's greatest ratio is 1032 to 1.
    assert!(written <= data.len() * 1032);
});
