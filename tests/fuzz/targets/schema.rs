//! Any text as a schema.
#![no_main]

use railmask_engine::{Source, Style};
use railmask_fuzz::constraint::{compile, explain_damage, explore};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let rng = &mut railmask_fuzz::rng(text);
    let style = if rng.bool() { Style::exact() } else { Style::default() };
    let Ok(constraint) = compile(&Source::Schema(text.into()), &style) else { return };
    for output in explore(&constraint, 1, rng) {
        assert_eq!(constraint.check(&output), Ok(()), "wrote {}", output.escape_ascii());
        serde_json::from_slice::<serde::de::IgnoredAny>(&output).unwrap();
        explain_damage(&constraint, &output, rng);
    }
});
