//! Jobs at their usual size and at ten times that, with the Llama 3 vocabulary.

use std::path::PathBuf;

use railmask_engine::{Constraint, Guide, Source, Style, Vocabulary};
use serde_json::{Map, Value, json};

use crate::{Result, timed};

pub const HEADING: &str = "\
| job | compile and warn, ms | ÷ at a tenth | step, µs | ÷ at a tenth | with a far budget | ÷ at a tenth | with a tight one | ÷ at a tenth |
|---|--:|--:|--:|--:|--:|--:|--:|--:|";

pub struct Case {
    pub name: &'static str,
    size: usize,
    /// A constraint and an output of this size.
    job: fn(usize) -> (Source, String),
}

fn json_job(schema: Value, output: Value) -> (Source, String) {
    (Source::Schema(schema.to_string()), output.to_string())
}

fn members(count: usize, value: impl Fn(usize) -> Value) -> Map<String, Value> {
    (0..count).map(|index| (format!("key{index}"), value(index))).collect()
}

fn prose(bytes: usize) -> String {
    "the tide keeps time against the harbour wall and the gulls keep count ".chars().cycle().take(bytes).collect()
}

pub const CASES: &[Case] = &[
    Case {
        name: "50,000 enum values",
        size: 50_000,
        job: |n| {
            let names: Vec<_> = (0..n).map(|index| format!("value {index}")).collect();
            json_job(json!({"items": {"enum": names}}), json!(names[..n / 10]))
        },
    },
    Case {
        name: "5,000 optional properties",
        size: 5_000,
        job: |n| {
            let properties = members(n, |index| json!({"type": "integer", "maximum": index}));
            json_job(json!({"properties": properties}), members(n, |_| json!(0)).into())
        },
    },
    Case {
        name: "5,000 required properties",
        size: 5_000,
        job: |n| {
            let properties = members(n, |_| json!({"type": "string"}));
            let required: Vec<_> = properties.keys().collect();
            json_job(json!({"properties": properties, "required": required}), members(n, |_| json!("a")).into())
        },
    },
    Case {
        name: "1,000 levels of output",
        size: 1_000,
        job: |n| {
            let schema = json!({"type": "object", "properties": {"next": {"$ref": "#"}}});
            (Source::Schema(schema.to_string()), format!("{}{{}}{}", r#"{"next":"#.repeat(n), "}".repeat(n)))
        },
    },
    Case { name: "1 MB in one string", size: 1_000_000, job: |n| json_job(json!({"type": "string"}), json!(prose(n))) },
    Case {
        name: "1 MB of unique rows",
        size: 20_000,
        job: |n| {
            let row =
                json!({"properties": {"id": {"type": "integer"}, "name": {"type": "string"}}, "required": ["id"]});
            let rows = (0..n).map(|index| json!({"id": index, "name": prose(27)}));
            json_job(json!({"items": row, "uniqueItems": true}), rows.collect())
        },
    },
    Case {
        name: "1 MB of free keys",
        size: 25_000,
        job: |n| json_job(json!({"type": "object"}), members(n, |_| json!(prose(27))).into()),
    },
    Case { name: "1 MB under a regex", size: 1_000_000, job: |n| (Source::Regex("[a-z ]+".into()), prose(n)) },
    Case {
        name: "1 MB under a grammar",
        size: 25_000,
        job: |n| {
            let grammar = r#"root ::= ("(" (root | [a-z ]+) ")")+"#;
            (Source::Grammar(grammar.into()), format!("(({}))", prose(36)).repeat(n))
        },
    },
];

impl Case {
    pub fn run(&self) -> Result<String> {
        let data = std::env::var_os("RAILMASK_DATA").map_or_else(|| "../../shared".into(), PathBuf::from);
        let file = std::fs::read(data.join("vocab/llama3.tokenizer.json"));
        let vocabulary =
            Vocabulary::from_tokenizer_json(&file.map_err(|error| format!("{error}; set RAILMASK_DATA"))?)?;
        vocabulary.prepare();
        let (small, large) = (self.measure(self.size / 10, &vocabulary)?, self.measure(self.size, &vocabulary)?);
        let cells = small.iter().zip(large).map(|(small, large)| format!("{large:.1} | {:.1}", large / small));
        Ok(cells.collect::<Vec<_>>().join(" | "))
    }

    fn measure(&self, size: usize, vocabulary: &Vocabulary) -> Result<[f64; 4]> {
        let (source, output) = (self.job)(size);
        let (tokens, mut mask) = (vocabulary.tokenize(output.as_bytes())?, vec![0; vocabulary.mask_words()]);
        let compile = || Constraint::compile(&source, &Style::default());
        // Only the first compile is timed: a second would find a small job's lexemes cached, and a large job's not.
        let compiling = timed(|| compile().map(|constraint| constraint.warnings())).1;
        let mut mean_step = |budget| -> Result<f64> {
            let mut guide = Guide::new(&compile()?, vocabulary)?;
            guide.set_budget(budget)?;
            let (written, writing) = timed(|| {
                tokens.iter().try_for_each(|&token| -> Result<()> {
                    guide.fill_mask(&mut mask)?;
                    Ok(guide.advance(token)?)
                })
            });
            written.map(|()| 1e3 * writing / tokens.len() as f64)
        };
        // What the vocabulary pays once would weigh ten times as much on the small job.
        mean_step(None)?;
        Ok([compiling, mean_step(None)?, mean_step(Some(usize::MAX))?, mean_step(Some(tokens.len() + 32))?])
    }
}
