//! The guide against the oracle. The input is the choices that make a schema, a regex or a grammar.
#![no_main]

use fastrand::Rng;
use railmask_engine::{CompileErrorKind, Constraint, Source, Style};
use railmask_fuzz::constraint::{compile, explain_damage, explore};
use railmask_fuzz::generate::{Dice, Generator, regex};
use railmask_fuzz::validator::Validator;
use serde_json::{Value, json};

/// The places on a walk at which every token is read by itself.
const STOPS: usize = 3;

struct Choices<'a>(&'a [u8]);

impl Dice for Choices<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.split_off_first().map_or(0, |&byte| usize::from(byte) % bound)
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut choices, rng) = (Choices(input), &mut railmask_fuzz::rng(input));
    match choices.below(8) {
        0 => check_regex(&mut choices, rng),
        1 | 2 => check_grammar(&mut choices, rng),
        3 => check_schema(record(&mut choices), &mut choices, rng),
        _ => {
            let mut generator = Generator(choices);
            check_schema(generator.schema(), &mut generator.0, rng);
        }
    }
});

fn compile_generated(source: Source, style: &Style) -> Result<Constraint, CompileErrorKind> {
    // The input of a finding does not show its source.
    if std::env::var_os("RAILMASK_SHOW").is_some() {
        eprintln!("{}", source.text());
    }
    compile(&source, style).map_err(|error| {
        assert_ne!(error.kind(), CompileErrorKind::Malformed, "{}\n{error}", source.text());
        error.kind()
    })
}

/// An object as users write them, with the long names, formats and lengths that masks have short cuts for.
fn record(choices: &mut Choices) -> Value {
    let member = |choices: &mut Choices| {
        let (least, most) = (choices.below(12), 12 + choices.below(30));
        let value = match choices.below(7) {
            0 => json!({"type": "string", "minLength": least, "maxLength": most}),
            1 => json!({"type": "string", "pattern": regex(choices, 3, true), "maxLength": most}),
            2 => json!({"type": "string", "format": choices.pick(&["date", "ipv4", "ipv6", "json-pointer"])}),
            3 => json!({"enum": ["abab", "ab", "a,b", "2024-02-29", least, most]}),
            4 => json!({"type": choices.pick(&["integer", "number"]), "minimum": least, "maximum": most * most}),
            5 => json!({"type": choices.pick(&["string", "number", "object"])}),
            _ => json!({"type": "string", "pattern": format!("^[^b]{{{least},{most}}}$")}),
        };
        let unique = choices.pick(&[false, true]);
        let value = if choices.below(4) == 0 { json!({"items": value, "uniqueItems": unique}) } else { value };
        (choices.pick(&["a", "ab", "abab", "b", "ba", "c", "é\"", "null"]), value)
    };
    let properties: Value = (0..=choices.below(4)).map(|_| member(choices)).collect();
    let required: Vec<_> = properties.as_object().unwrap().keys().filter(|_| choices.below(2) == 0).collect();
    let others = if choices.below(2) == 0 { member(choices).1 } else { json!(choices.pick(&[false, true])) };
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": others})
}

fn check_schema(schema: Value, choices: &mut Choices, rng: &mut Rng) {
    let schema = schema.to_string();
    let style = Style {
        whitespace: choices.pick(&["any", "bounded", "compact", "spaced", "regex:\n? {0,2}"]).parse().unwrap(),
        key_order: choices.pick(&["any", "declared"]).parse().unwrap(),
        extra_keys: choices.pick(&["allow", "auto"]).parse().unwrap(),
        spelling: choices.pick(&["any", "plain"]).parse().unwrap(),
    };
    let exact = match compile_generated(Source::Schema(schema.clone()), &Style::exact()) {
        Err(CompileErrorKind::Unsatisfiable) => None,
        Err(_) => return,
        Ok(exact) => Some(exact),
    };
    let Some(validator) = Validator::new(&schema) else { return };
    let mut generator = Generator(rng.fork());
    let mut documents: Vec<Value> = (0..6).map(|_| generator.document(2)).collect();
    match Constraint::compile(&Source::Schema(schema.clone()), &style) {
        Err(error) => {
            assert!(exact.is_none() || error.kind() != CompileErrorKind::Unsatisfiable, "{style:?} empties it")
        }
        Ok(styled) => {
            for output in explore(&styled, STOPS, rng) {
                explain_damage(&styled, &output, rng);
                let text = String::from_utf8(output).unwrap();
                let Some(verdict) = validator.judge(&text) else { continue };
                assert_eq!(verdict, Ok(()), "{schema} wrote {text}");
                documents.push(text.parse().unwrap());
                generator.mutate(documents.last_mut().unwrap());
            }
        }
    }
    for text in documents.iter().map(Value::to_string) {
        let Some(verdict) = validator.judge(&text) else { continue };
        let accepted = exact.as_ref().is_some_and(|exact| exact.check(text.as_bytes()).is_ok());
        assert_eq!(accepted, verdict.is_ok(), "{schema} on {text}: {verdict:?}");
    }
}

fn check_regex(choices: &mut Choices, rng: &mut Rng) {
    let source = regex(choices, 5, true);
    let Ok(constraint) = compile_generated(Source::Regex(source.clone()), &Style::default()) else { return };
    let reference = regress::Regex::with_flags(&format!("^(?:{source})$"), "u").unwrap();
    for output in explore(&constraint, STOPS, rng) {
        let text = String::from_utf8(output).unwrap();
        // The reference backtracks.
        assert!(text.len() > 6 || reference.find(&text).is_some(), "{source} wrote {text:?}");
        assert_eq!(constraint.check(text.as_bytes()), Ok(()), "{source} wrote {text:?}");
    }
}

fn expression(choices: &mut Choices, depth: u32) -> String {
    let part = |choices: &mut Choices| expression(choices, depth - 1);
    match choices.below(if depth == 0 { 4 } else { 9 }) {
        0 => choices.pick(&[r#""a""#, r#""ab""#, r#""é""#, r#"",""#, r#""\"""#, r#""""#, r#"":1""#]).into(),
        1 => format!("r{}", choices.below(3)),
        2 => choices.pick(&["/[ab]+/", "/[^b]{1,3}/", r#"/[^"]*/"#, "/[a-z]/", "/[0-9]{2,300}/", "/.*?b/"]).into(),
        3 => choices.pick(&[r#"%json {"maxLength": 2}"#, r#"%json {"type": "integer"}"#, "WORD", "WORD"]).into(),
        4 | 5 => format!("{} {}", part(choices), part(choices)),
        6 => format!("({} | {})", part(choices), part(choices)),
        _ => format!("({}){}", part(choices), choices.pick(&["*", "+", "?", "~2", "~1..3", "~0..400"])),
    }
}

fn check_grammar(choices: &mut Choices, rng: &mut Rng) {
    let ignored = choices.pick(&["", "", "%ignore \" \"\n", "%ignore /\\s+/\n%ignore /,.*/\n%ignore /:.*?[1b]/\n"]);
    let mut source = format!("start: r0\nWORD: \"a\" /[a-z]/*\n{ignored}");
    for rule in 0..3 {
        let options: Vec<_> = (0..=choices.below(3)).map(|_| expression(choices, 2)).collect();
        source += &format!("r{rule}: {}\n", options.join(" | "));
    }
    let whitespace = choices.pick(&["bounded", "any", "compact", "spaced", "regex:\n? {0,2}"]).parse().unwrap();
    let style = Style { whitespace, spelling: choices.pick(&["plain", "any"]).parse().unwrap(), ..Style::default() };
    let Ok(mut constraint) = compile_generated(Source::Grammar(source), &style) else { return };
    if choices.below(4) == 1 {
        let (open, close) = (choices.pick(&[None, Some("a"), Some("ab"), Some("{\"")]), choices.pick(&["b", "\"}]"]));
        constraint = Constraint::after_thinking(open, close, constraint);
    }
    for output in explore(&constraint, STOPS, rng) {
        assert_eq!(constraint.check(&output), Ok(()), "wrote {}", output.escape_ascii());
        explain_damage(&constraint, &output, rng);
    }
}
