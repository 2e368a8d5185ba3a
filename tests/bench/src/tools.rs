//! Tool calls: reasoning, some text and a call to one of 128 tools.
//!
//! The tools are MaskBench's function schemas, and for every fourth one of its larger schemas from GitHub. The calls are
//! their valid instances. Each set of tools is followed by the same set with one tool changed, as between two turns of an
//! agent.

use bench_contestant::{Job, Kind};
use railmask_chat::{compose_spec, write_calls};
use railmask_engine::{Constraint, Style, Vocabulary};
use railmask_protocol::{CallFormat, Calls, Composition, Thinking, Tool, ToolCall};
use serde_json::{Value, json};

use crate::Result;
use crate::data::Case;
use crate::race::Entrant;
use crate::times::{Times, heading, row};

const TOOLS: usize = 128;
const SETS: usize = 3;
const CALLS_PER_JOB: usize = 8;
const THINK_END: &str = "</think>";
const REASONING: &str = "The user wants two things, and the second depends on the first. I have no figures of my own \
    (nothing newer than 2023, anyway), so a tool has to supply them. One of them fits if x < 10; I'll call that one.\n";
const PROSE: &str = "Let me look that up for you, and then compare what the two sources say about it.\n";

/// What every engine enforces. One tool that an engine refused would cost it the whole set.
const PLAIN_KEYWORDS: [&str; 7] = ["type", "required", "enum", "description", "title", "default", "$schema"];

/// How a family of models writes arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// As JSON, like Hermes and Qwen3.
    Json,
    /// As XML, like Qwen3.5.
    Xml,
}

impl Family {
    fn format(self) -> Result<CallFormat> {
        if self == Self::Json {
            return Ok(CallFormat::default());
        }
        let (start, end) = ("<tool_call>\n<function={name}>\n", "\n</function>\n</tool_call>");
        Ok(CallFormat {
            starts: vec![start.into()],
            next: Some([end, "\n", start].concat()),
            end: end.into(),
            markup: Some("qwen_xml".parse()?),
            ..CallFormat::default()
        })
    }
}

/// The same cases in each of the forms that an engine reads.
#[derive(Default)]
pub struct Jobs {
    /// As XGrammar builds them for vLLM and SGLang.
    pub structural_tags: Vec<Job>,
    /// As the runner builds them.
    pub compositions: Vec<Job>,
    /// As llguidance builds them from tags. It has no arguments in XML, so there are none for that family.
    pub grammars: Vec<Job>,
    /// The tokens of the reasoning and those of the prose, with which every text begins.
    opening: [usize; 2],
}

fn is_plain(schema: &Value) -> bool {
    let is_plain = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "properties" => value.as_object().is_some_and(|properties| properties.values().all(is_plain)),
        "items" => is_plain(value),
        "additionalProperties" => value == false,
        keyword => PLAIN_KEYWORDS.contains(&keyword),
    };
    let is_declared = |key: &Value| key.as_str().is_some_and(|key| schema["properties"].get(key).is_some());
    schema["type"].is_string()
        && schema.as_object().is_some_and(|keywords| keywords.iter().all(is_plain))
        && schema.get("required").is_none_or(|keys| keys.as_array().is_some_and(|keys| keys.iter().all(is_declared)))
}

/// `value` with only the keys that `schema` declares, in their order.
fn as_declared(value: &Value, schema: &Value) -> Value {
    match (value, &schema["properties"]) {
        (Value::Object(members), Value::Object(properties)) => {
            let member = |(key, schema): (&String, _)| Some((key.clone(), as_declared(members.get(key)?, schema)));
            Value::Object(properties.iter().filter_map(member).collect())
        }
        (Value::Array(items), _) => items.iter().map(|item| as_declared(item, &schema["items"])).collect(),
        _ => value.clone(),
    }
}

/// JSON as models write it, with a space after each comma and colon.
fn spaced(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            let members: Vec<_> = members.iter().map(|(key, it)| format!("{}: {}", json!(key), spaced(it))).collect();
            format!("{{{}}}", members.join(", "))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(spaced).collect::<Vec<_>>().join(", ")),
        _ => value.to_string(),
    }
}

/// The tools among the cases whose ids begin so, each with a call.
fn tools_from<'a>(cases: &'a [Case], prefix: &'a str) -> impl Iterator<Item = (Tool, ToolCall)> {
    cases.iter().filter_map(move |case| {
        let (name, parameters) = (case.id.strip_prefix(prefix)?.replace('.', "_"), case.source.text().into_owned());
        let schema: Value = serde_json::from_str(&parameters).ok().filter(is_plain)?;
        schema.get("properties").filter(|_| schema["type"] == "object")?;
        let arguments = spaced(&as_declared(&serde_json::from_str(case.accept.first()?).ok()?, &schema));
        Constraint::compile(&case.source, &Style::default()).ok()?.check(arguments.as_bytes()).ok()?;
        let call = ToolCall { id: String::new(), name: name.clone(), arguments };
        Some((Tool { name, parameters, ..Tool::default() }, call))
    })
}

fn begin(format: &CallFormat, tool: &Tool) -> String {
    format.starts[0].replace("{name}", &tool.name)
}

fn structural_tag(format: &CallFormat, tools: &[Tool]) -> Result<String> {
    let style = format.markup.as_ref().map_or("json".into(), ToString::to_string);
    let tag = |tool: &Tool| {
        let schema: Value = serde_json::from_str(&tool.parameters)?;
        let content = json!({"type": "json_schema", "json_schema": schema, "style": style});
        Ok(json!({"type": "tag", "begin": begin(format, tool), "content": content, "end": format.end}))
    };
    let (tags, excludes) = (tools.iter().map(tag).collect::<Result<Vec<_>>>()?, ["<think>", THINK_END]);
    let elements = json!([
        {"type": "tag", "begin": "", "content": {"type": "any_text", "excludes": excludes}, "end": THINK_END},
        {"type": "const_string", "value": "\n\n"},
        {"type": "triggered_tags", "triggers": [format.trigger], "tags": tags, "excludes": excludes},
    ]);
    Ok(json!({"type": "structural_tag", "format": {"type": "sequence", "elements": elements}}).to_string())
}

fn composition(format: &CallFormat, tools: &[Tool]) -> Result<String> {
    let composition = Composition {
        thinking: Some(Thinking { open: None, close: THINK_END.into() }),
        calls: Some(Calls { tools: tools.to_vec(), required: false, parallel: true, format: format.clone() }),
        ..Composition::default()
    };
    Ok(serde_json::to_string(&compose_spec(&composition, None, &Style::default()))?)
}

fn grammar(format: &CallFormat, tools: &[Tool]) -> String {
    let trigger = format.trigger.as_deref().unwrap_or_default();
    let call = |tool: &Tool| format!("{} %json {}", json!(begin(format, tool)[trigger.len()..]), tool.parameters);
    let rules = [
        format!("start: reasoning (opening call {})* TEXT", json!(format.end)),
        format!("reasoning[lazy]: TEXT {}", json!(THINK_END)),
        format!("opening[lazy]: TEXT {}", json!(trigger)),
        format!("call: {}", tools.iter().map(call).collect::<Vec<_>>().join("\n    | ")),
        r"TEXT: /(.|\n)*/".into(),
    ];
    rules.join("\n")
}

pub fn jobs(family: Family, maskbench: &[Case], vocabulary: &Vocabulary) -> Result<Jobs> {
    let (mut functions, mut larger) =
        (tools_from(maskbench, "Glaiveai2K---"), tools_from(maskbench, "Github_medium---"));
    let next = |index| if index % 4 == 3 { larger.next().or_else(|| functions.next()) } else { functions.next() };
    let (tools, calls): (Vec<_>, Vec<_>) =
        (0..SETS * (TOOLS + 1)).map(next).collect::<Option<_>>().ok_or("MaskBench has too few tools")?;
    let (format, tokenize) = (family.format()?, |text: &str| vocabulary.tokenize(text.as_bytes()));
    let opening = [tokenize(&format!("{REASONING}{THINK_END}\n\n"))?, tokenize(PROSE)?];
    let mut jobs = Jobs { opening: opening.each_ref().map(Vec::len), ..Jobs::default() };
    for set in 0..SETS {
        for (changed, note) in ["", ", one changed"].into_iter().enumerate() {
            let first = set * (TOOLS + 1) + changed;
            let tools = &tools[first..first + TOOLS];
            let text = |call| Ok(([opening.concat(), tokenize(&write_calls(&format, call))?].concat(), true));
            let called = calls[first + changed * CALLS_PER_JOB..].chunks(1).take(CALLS_PER_JOB);
            let texts = called.map(text).collect::<Result<Vec<_>>>()?;
            let job = |kind, source| Job::new(format!("set {set}{note}"), kind, source, texts.clone());
            jobs.structural_tags.push(job(Kind::StructuralTag, structural_tag(&format, tools)?));
            jobs.compositions.push(job(Kind::Composition, composition(&format, tools)?));
            jobs.grammars.extend((family == Family::Json).then(|| job(Kind::Grammar, grammar(&format, tools))));
        }
    }
    Ok(jobs)
}

impl Jobs {
    /// `mask_copy` is the time of one, in microseconds.
    pub fn table(&self, entrants: &[Entrant], mask_copy: f64) -> String {
        let mut out = format!("{TOOLS} tools. Times are medians in µs, unless a column says otherwise.\n\n");
        out += &heading(&[
            "cases passed",
            "first mask",
            "with one tool changed",
            "step in reasoning, in mask copies",
            "in free text, likewise",
            "step in a call",
            "mean",
            "p99",
        ]);
        for entrant in entrants {
            let (mut firsts, mut steps) = ([vec![], vec![]], [vec![], vec![], vec![]]);
            for case in entrant.passed(&[]) {
                firsts[case % 2].extend(entrant.runs[case].first);
                let mut times = entrant.runs[case].steps.iter().copied();
                for (text, _) in &self.structural_tags[case].texts {
                    let [reasoning, prose] = self.opening;
                    // The call's steps include that of the end token.
                    for (steps, count) in steps.iter_mut().zip([reasoning, prose, text.len() + 1 - reasoning - prose]) {
                        steps.extend(times.by_ref().take(count));
                    }
                }
            }
            let [new, changed] = firsts.map(|times| Times::new(times.into_iter()).at(0.5));
            let [reasoning, prose, call] = steps.map(|times| Times::new(times.into_iter()));
            let [reasoning, prose] = [reasoning, prose].map(|times| times.at(0.5) / mask_copy);
            let head = format!("{} | {} of {}", entrant.name(), entrant.passed(&[]).count(), entrant.runs.len());
            out += &row(&head, [new, changed, reasoning, prose, call.at(0.5), call.mean(), call.at(0.99)]);
        }
        out
    }
}
