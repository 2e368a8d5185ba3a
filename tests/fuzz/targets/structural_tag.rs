//! Any text as a structural tag.
#![no_main]

use railmask_engine::{Source, Style};
use railmask_fuzz::constraint::{compile, explain_damage, explore};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(constraint) = compile(&Source::StructuralTag(text.into()), &Style::default()) else { return };
    let rng = &mut railmask_fuzz::rng(text);
    // A token that the tag names, itself or through a grammar, is not text.
    let is_text = !text.contains("token") && !text.contains("grammar");
    for output in explore(&constraint, 1, rng) {
        assert!(!is_text || constraint.check(&output).is_ok(), "wrote {}", output.escape_ascii());
        explain_damage(&constraint, &output, rng);
    }
});
