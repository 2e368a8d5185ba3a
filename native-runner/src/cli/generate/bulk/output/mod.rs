//! The output file of a batch, which is all the state that a job has.
//!
//! A result is appended whole as soon as it is there, so a kill can damage only the last line. Every other change
//! replaces the file at once. Results that leave it go to a second file first, and are taken back when they fit again.

mod file;
mod json_lines;
mod sheet;

use std::path::{Path, PathBuf};
use std::{fs, io};

use railmask_protocol::Fault;
use serde_json::json;

use super::input::{Input, Row};
use super::provenance::{self, Job, Provenance};
use super::record::{self, Record};
use super::resume::Destination;
use crate::cli::Failure;
use crate::cli::input::{into_utf8, transcode};
use crate::whole_file;
use file::LockedFile;
use json_lines::JsonLines;
use sheet::Sheet;

/// The fields that a result may have, beside `id`, `value` and its provenance. See [`result_fields`] for the last.
const RESULT_FIELDS: [&str; 14] = [
    "text",
    "tokens",
    "finish_reason",
    "timings",
    "steered",
    "cut",
    "cut_by",
    "cut_in_call",
    "warnings",
    "reasoning",
    "tool_calls",
    "logprobs",
    "error",
    "confidence",
];

/// The names that are kept for results. Inputs and schemas often have a `confidence`, so that one is left to them unless
/// it is asked for.
fn result_fields(input: &Input, job: &Job) -> &'static [&'static str] {
    let mut bodies = input.rows.iter().flat_map(|row| &row.body);
    let is_asked =
        job.has("confidence=true") || bodies.any(|body| body.get("confidence").is_some_and(|it| it == "true"));
    &RESULT_FIELDS[..RESULT_FIELDS.len() - usize::from(!is_asked)]
}

/// How records are laid out in a kind of file.
trait Format {
    /// The records of a file, without a last one that was cut short. Anything else that is no result is an error.
    fn parse(&mut self, text: &str) -> Result<Vec<Record>, String>;

    /// One output record, from a row and its result.
    fn combine(&self, row: &Row, result: Record) -> Record;

    /// Brings a saved record up to date with its row, whose carried fields may have `changed`.
    fn refresh(&self, row: &Row, record: Record, changed: bool) -> Record;

    /// Whether the record of a failed row has something that the batch did not put there.
    fn is_annotated(&self, failed: &Record) -> bool;

    fn whole_file(&mut self, records: &[&Record]) -> io::Result<Vec<u8>>;

    /// What to append for one more record. `None` if the whole file must change to hold it.
    fn addition(&self, record: &Record) -> io::Result<Option<Vec<u8>>>;
}

/// A result of an earlier run.
pub(super) struct Saved {
    pub record: Record,
    /// What produced the result. `None` for one that version 0.1 wrote.
    pub provenance: Option<Provenance>,
    /// It is no result but a failed row, in which someone has filled in cells. It is kept for their sake.
    pub is_annotated_error: bool,
    /// Whether the result is in the `.aside` file, and not in the output.
    pub is_aside: bool,
}

pub(super) struct Output<'a> {
    path: &'a Path,
    file: LockedFile,
    format: Box<dyn Format + 'a>,
    aside_format: Box<dyn Format + 'a>,
    rows: &'a [Row],
    job: &'a Job,
    /// A place for each row's record, and then the records that have no row.
    records: Vec<Option<Record>>,
}

impl<'a> Output<'a> {
    /// Takes the file for this run and reads its results. Errors are not among them, so their rows are run again.
    pub fn open(path: &'a Path, input: &'a Input, job: &'a Job) -> Result<(Self, Vec<Saved>), Failure> {
        let (file, bytes) = LockedFile::open(path).map_err(|error| cannot_write(path, error))?;
        let fields = result_fields(input, job);
        let format = || -> Box<dyn Format> {
            match super::extension(path).as_str() {
                "tsv" if file.is_regular() => Box::new(Sheet::new(&input.columns, fields, b'\t')),
                // A spreadsheet that saved semicolons expects them too.
                "csv" if file.is_regular() => Box::new(Sheet::new(
                    &input.columns,
                    fields,
                    input.delimiter.filter(|&used| used == b';').unwrap_or(b','),
                )),
                _ => Box::new(JsonLines { columns: &input.columns, fields }),
            }
        };
        let (mut format, mut aside_format) = (format(), format());
        let mut saved = load(&mut *format, bytes, false).map_err(|reason| cannot_write(path, reason))?;
        let aside = aside_path(path);
        if aside.exists() {
            let bytes = fs::read(&aside).map_err(|error| cannot_write(&aside, error))?;
            saved.extend(load(&mut *aside_format, bytes, true).map_err(|reason| cannot_write(&aside, reason))?);
        }
        let records = vec![None; input.rows.len()];
        Ok((Self { path, file, format, aside_format, rows: &input.rows, job, records }, saved))
    }

    /// Moves each saved result to its destination. At every moment each is in one of the two files.
    pub fn arrange(&mut self, saved: Vec<Saved>, destinations: &[Destination]) -> Result<(), Failure> {
        let moves = || saved.iter().zip(destinations).map(|(saved, &to)| (saved, to == Destination::Aside));
        if moves().any(|(saved, goes_aside)| goes_aside && !saved.is_aside) {
            let both = moves().filter(|(saved, goes_aside)| *goes_aside || saved.is_aside);
            self.write_aside(&Vec::from_iter(both.map(|(saved, _)| &saved.record)))?;
        }
        let any_returns = moves().any(|(saved, goes_aside)| saved.is_aside && !goes_aside);
        let mut aside = Vec::new();
        for (Saved { record, provenance, .. }, destination) in saved.into_iter().zip(destinations) {
            match (*destination, provenance) {
                (Destination::Row(index), Some(then)) => {
                    let row = &self.rows[index];
                    let now = Provenance { is_unverified: then.is_unverified, ..Provenance::new(&then.job, row) };
                    let record = self.format.refresh(row, record, then.carried != now.carried);
                    self.records[index] = Some(with_provenance(record, &now.to_string()));
                }
                (Destination::Aside, _) => aside.push(record),
                _ => self.records.push(Some(record)),
            }
        }
        self.rewrite()?;
        if any_returns { self.write_aside(&Vec::from_iter(&aside)) } else { Ok(()) }
    }

    /// Saves the outcome of the row with this index.
    pub fn add(&mut self, index: usize, outcome: Result<Record, Fault>) -> Result<(), Failure> {
        let row = &self.rows[index];
        let (result, provenance) = match outcome {
            Ok(result) => (result, Provenance::new(self.job, row).to_string()),
            Err(Fault { kind, message, .. }) => {
                let error = json!({"kind": kind, "message": message}).to_string();
                (Record::from([("error".into(), error)]), provenance::FAILED.into())
            }
        };
        let record = self.records[index].insert(with_provenance(self.format.combine(row, result), &provenance));
        match self.format.addition(record).map_err(|error| cannot_write(self.path, error))? {
            Some(bytes) => self.file.append(&bytes).map_err(|error| cannot_write(self.path, error)),
            None => self.rewrite(),
        }
    }

    /// Puts the file into the order of the input.
    pub fn rewrite(&mut self) -> Result<(), Failure> {
        let bytes = self.format.whole_file(&Vec::from_iter(self.records.iter().flatten()));
        bytes.and_then(|bytes| self.file.replace(&bytes)).map_err(|error| cannot_write(self.path, error))
    }

    /// The record of each row that has one, in the order of the input.
    pub fn into_row_records(self) -> Vec<Record> {
        self.records.into_iter().take(self.rows.len()).flatten().collect()
    }

    fn write_aside(&mut self, records: &[&Record]) -> Result<(), Failure> {
        let path = aside_path(self.path);
        let written = match records {
            [] => fs::remove_file(&path),
            _ => whole_file::write(&path, |draft| self.file.fill(draft, &self.aside_format.whole_file(records)?)),
        };
        written.map_err(|error| cannot_write(&path, error))
    }
}

/// The file for the results that no longer belong in the output.
pub(super) fn aside_path(output: &Path) -> PathBuf {
    output.with_added_extension("aside")
}

fn cannot_write(path: &Path, reason: impl std::fmt::Display) -> Failure {
    Failure::Input(format!("cannot write to {}: {reason}", path.display()))
}

fn not_a_result(line: usize) -> String {
    format!("its line {line} is not a result, so it is left as it is")
}

fn load(format: &mut dyn Format, bytes: Vec<u8>, is_aside: bool) -> Result<Vec<Saved>, String> {
    let mut bytes = transcode(bytes)?;
    // A kill can come in the middle of a character.
    if let Some(error) = str::from_utf8(&bytes).err().filter(|error| error.error_len().is_none()) {
        bytes.truncate(error.valid_up_to());
    }
    // A model's output may hold a zero byte, which an input file may not.
    let text = into_utf8(bytes).map_err(super::not_utf8)?;
    let saved = format.parse(&text)?.into_iter().filter_map(|record| {
        let provenance = provenance_text(&record).and_then(|text| Provenance::parse(&text));
        let is_error = provenance.is_none() && (record.contains_key(provenance::FIELD) || record.contains_key("error"));
        let is_annotated_error = is_error && format.is_annotated(&record);
        (!is_error || is_annotated_error).then_some(Saved { record, provenance, is_annotated_error, is_aside })
    });
    Ok(saved.collect())
}

fn provenance_text(record: &Record) -> Option<String> {
    record.get(provenance::FIELD).map(|json| record::plain(json))
}

/// Whether the record has a valid provenance, which shows that a batch wrote it and that it was not cut short.
fn has_provenance(record: &Record) -> bool {
    provenance_text(record).is_some_and(|text| text == provenance::FAILED || Provenance::parse(&text).is_some())
}

/// The record with its provenance as its last field.
fn with_provenance(mut record: Record, provenance: &str) -> Record {
    record.shift_remove(provenance::FIELD);
    record.insert(provenance::FIELD.into(), record::quote(provenance));
    record
}
