//! Any text as a grammar. The seeds and the dictionary are Lark's.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| railmask_fuzz::constraint::check_grammar(text));
