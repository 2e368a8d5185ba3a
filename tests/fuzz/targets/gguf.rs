//! Any bytes as the start of a GGUF file.
#![no_main]

use railmask_engine::Vocabulary;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    match Vocabulary::from_gguf(file) {
        Ok(vocabulary) => {
            let header = &file[..Vocabulary::gguf_header_len(file).unwrap()];
            assert_eq!(Vocabulary::from_gguf(header).unwrap().fingerprint(), vocabulary.fingerprint());
            railmask_fuzz::vocabulary::check(&vocabulary);
        }
        Err(error) => assert!(error.needs_bytes().is_none_or(|needed| needed > file.len()), "{error:?}"),
    }
});
