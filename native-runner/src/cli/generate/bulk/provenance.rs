//! What produced a result, as its field `produced_by` says it.
//!
//! The field is one text of `name=value` words, which a spreadsheet has no reason to reformat. The *job* is what the
//! command line gives every row: the model, the constraint, the template and the settings. The rest is the row's.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use indexmap::IndexSet;
use railmask_engine::Source;
use railmask_protocol::Request;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::input::Row;
use super::record;
use super::task::Defaults;
use crate::cli::Failure;
use crate::cli::model_args::ModelArgs;
use crate::hub;

pub(super) const FIELD: &str = "produced_by";
/// The value of the field in the record of a row that failed.
pub(super) const FAILED: &str = "failed";
const UNVERIFIED: &str = "unverified ";
const HASH_DIGITS: usize = 16;

/// A model is known by its metadata and by this many blocks, spread evenly over each of its files. Training changes
/// every block of a tensor, so a few megabytes tell two models apart as well as gigabytes do.
const SAMPLED_BLOCKS: u64 = 512;
const BLOCK_BYTES: u64 = 8 << 10;

pub(in crate::cli) fn hash(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().take(HASH_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect()
}

fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// A job, as its `name=value` words. A setting at its default has no word, so a setting that a later version adds
/// changes no job.
#[derive(Clone, PartialEq)]
pub(in crate::cli) struct Job(String);

impl Job {
    pub fn new(model: &ModelArgs, defaults: &Defaults, template: Option<&str>) -> Result<Self, Failure> {
        let path = hub::resolve(&model.model)?;
        let unreadable = |error| Failure::Model(format!("cannot read {}: {error}", path.display()));
        let Defaults { request, system, raw } = defaults;
        let text_hash = |text: &str| hash([text.replace("\r\n", "\n")]);
        let hashes = [
            ("model", Some(model_hash(&path).map_err(unreadable)?)),
            ("chat_template", model.template()?.as_deref().map(text_hash)),
            ("constraint", constraint_hash(request)),
            ("prompt", template.map(text_hash)),
            ("system_message", system.as_deref().map(text_hash)),
            ("raw", raw.then(|| true.to_string())),
        ];
        let words = hashes.into_iter().chain(model.output_settings());
        let mut words: Vec<String> = words.filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect();
        words.extend(changed_fields(&request.style));
        words.extend(changed_fields(&request.settings));
        Ok(Self(words.join(" ")))
    }

    pub fn has(&self, word: &str) -> bool {
        self.0.split(' ').any(|own| own == word)
    }

    /// This job, with one more word that tells it apart.
    pub fn with(self, name: &str) -> Self {
        Self(format!("{} {name}=true", self.0))
    }

    /// A name for a file that holds this job's results and no others.
    pub fn file_stem(&self) -> String {
        hash([&self.0])
    }

    /// A clause for each thing in which this job differs from an earlier one.
    pub fn differences(&self, earlier: &Self) -> Vec<String> {
        let [then, now] =
            [earlier, self].map(|job| BTreeMap::from_iter(job.0.split(' ').flat_map(|w| w.split_once('='))));
        let names: IndexSet<&str> = then.keys().chain(now.keys()).copied().collect();
        let describe = |name: &str| match [&then, &now].map(|words| words.get(name).copied().unwrap_or("the default")) {
            [then, now] if then == now => None,
            [then, now] if is_hash(then) || is_hash(now) => Some(format!("the {} differs", name.replace('_', " "))),
            [then, now] => Some(format!("{name} was {then} and is now {now}")),
        };
        names.into_iter().filter_map(describe).collect()
    }
}

/// A word for each field that is not at its default. A value that is no single word is hashed.
fn changed_fields<T: Serialize + Default>(value: &T) -> Vec<String> {
    let fields =
        |value: &T| serde_json::to_string(value).ok().and_then(|json| record::parse(&json)).unwrap_or_default();
    let defaults = fields(&T::default());
    let changed = fields(value).into_iter().filter(|(name, json)| defaults.get(name) != Some(json));
    let words = changed.map(|(name, json)| match json.trim_matches('"') {
        word if word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) => format!("{name}={word}"),
        _ => format!("{name}={}", hash([&json])),
    });
    words.collect()
}

/// The hash of the request's constraint. A schema's indentation and a file's line ends do not change it.
fn constraint_hash(request: &Request) -> Option<String> {
    let tidy = |text: &str| record::compact(text).unwrap_or_else(|| text.trim_end().replace("\r\n", "\n"));
    let source = match request.constraint.clone()? {
        Source::Schema(text) => Source::Schema(tidy(&text)),
        Source::StructuralTag(text) => Source::StructuralTag(tidy(&text)),
        Source::Grammar(text) => Source::Grammar(text.trim_end().replace("\r\n", "\n")),
        other => other,
    };
    let documents = request.documents.iter().map(|(uri, text)| (uri, tidy(text)));
    Some(hash([serde_json::json!([source, Value::from_iter(documents)]).to_string()]))
}

fn model_hash(path: &Path) -> io::Result<String> {
    let mut parts = vec![hub::read_header(path)?];
    for path in hub::model_files(path) {
        let mut file = File::open(path)?;
        let len = file.metadata()?.len();
        let mut sample = len.to_le_bytes().to_vec();
        for start in (0..len).step_by(len.div_ceil(SAMPLED_BLOCKS).max(BLOCK_BYTES) as usize) {
            file.seek(SeekFrom::Start(start))?;
            file.by_ref().take(BLOCK_BYTES).read_to_end(&mut sample)?;
        }
        parts.push(sample);
    }
    Ok(hash(parts))
}

#[derive(Clone)]
pub(super) struct Provenance {
    /// The result had no such field, and was taken for this job's and this row's by its id.
    pub is_unverified: bool,
    pub job: Job,
    /// The hash of the fields that were carried from the row.
    pub carried: String,
    /// The hash of the row's id. The cell itself will not do: a spreadsheet saves `007` as `7`.
    pub id: Option<String>,
    /// The hash of what the row asked.
    pub row: String,
}

impl Provenance {
    pub fn new(job: &Job, row: &Row) -> Self {
        let (carried, id) = (hash([record::to_json(&row.carried)]), row.id.as_deref().map(Self::id_hash));
        Self { is_unverified: false, job: job.clone(), carried, id, row: row.hash.clone() }
    }

    pub fn id_hash(json: &str) -> String {
        hash([record::plain(json)])
    }

    /// Parses the field. The row's hash comes last and has a fixed length, so a text that was cut short gives `None`.
    pub fn parse(text: &str) -> Option<Self> {
        let (rest, row) = text.trim().rsplit_once(" row=").filter(|(_, row)| is_hash(row))?;
        let (rest, id) = rest.rsplit_once(" id=").map_or((rest, None), |(rest, id)| (rest, Some(id.to_owned())));
        let (job, carried) = rest.rsplit_once(" carried=")?;
        let (is_unverified, job) = job.strip_prefix(UNVERIFIED).map_or((false, job), |job| (true, job));
        Some(Self { is_unverified, job: Job(job.into()), carried: carried.into(), id, row: row.into() })
    }
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} carried={}", if self.is_unverified { UNVERIFIED } else { "" }, self.job.0, self.carried)?;
        self.id.iter().try_for_each(|id| write!(f, " id={id}"))?;
        write!(f, " row={}", self.row)
    }
}
