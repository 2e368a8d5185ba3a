//! Any bytes as a `tokenizer.json`.
#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(vocabulary) = railmask_engine::Vocabulary::from_tokenizer_json(file) {
        railmask_fuzz::vocabulary::check(&vocabulary);
    }
});
