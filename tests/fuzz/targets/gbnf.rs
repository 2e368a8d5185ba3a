//! Any text as the rest of a GBNF grammar.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| railmask_fuzz::constraint::check_grammar(&format!("root ::= {text}")));
