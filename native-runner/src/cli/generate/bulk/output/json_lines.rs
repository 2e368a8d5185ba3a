//! Results as JSON Lines: the id, the result's fields, then the row's.

use std::io;

use indexmap::IndexSet;

use super::{Format, has_provenance, not_a_result};
use crate::cli::generate::bulk::input::Row;
use crate::cli::generate::bulk::provenance;
use crate::cli::generate::bulk::record::{self, Record};

/// How every line starts.
const START: &str = "{\"id\":";

pub(super) struct JsonLines<'a> {
    /// The columns of the input.
    pub columns: &'a IndexSet<String>,
    /// The names of a result's fields.
    pub fields: &'a [&'a str],
}

impl JsonLines<'_> {
    /// The name of an input column in the output. Programs look for a result's fields by name, so a column that clashes
    /// with one gets the prefix `input_`.
    fn field_name(&self, column: &str) -> String {
        let mut name = column.to_owned();
        if self.fields.contains(&column) || ["value", provenance::FIELD].contains(&column) {
            while self.columns.contains(&name) {
                name.insert_str(0, "input_");
            }
        }
        name
    }
}

impl Format for JsonLines<'_> {
    fn parse(&mut self, text: &str) -> Result<Vec<Record>, String> {
        let mut records = Vec::new();
        for (number, line) in (1..).zip(text.split_inclusive('\n')).filter(|(_, line)| !line.trim().is_empty()) {
            match record::parse(line.trim_start_matches('\u{feff}')) {
                Some(record) if has_provenance(&record) || is_from_first_version(&record) => records.push(record),
                None if !line.ends_with('\n') && (line.starts_with(START) || START.starts_with(line)) => {}
                _ => return Err(not_a_result(number)),
            }
        }
        Ok(records)
    }

    fn combine(&self, row: &Row, result: Record) -> Record {
        self.refresh(row, result, true)
    }

    fn refresh(&self, row: &Row, mut record: Record, changed: bool) -> Record {
        if changed {
            let field = |column: &String| self.columns.contains(column) && self.field_name(column) == *column;
            record.retain(|name, _| !field(name));
            record.extend(row.carried.iter().map(|(column, json)| (self.field_name(column), json.clone())));
        }
        record.shift_insert(0, "id".into(), row.label());
        record
    }

    fn is_annotated(&self, failed: &Record) -> bool {
        failed.contains_key("text") || failed.contains_key("value")
    }

    fn whole_file(&mut self, records: &[&Record]) -> io::Result<Vec<u8>> {
        Ok(records.iter().flat_map(|record| line(record)).collect())
    }

    fn addition(&self, record: &Record) -> io::Result<Option<Vec<u8>>> {
        Ok(Some(line(record)))
    }
}

fn line(record: &Record) -> Vec<u8> {
    (record::to_json(record) + "\n").into_bytes()
}

/// Whether this is a result or an error as version 0.1 wrote them.
fn is_from_first_version(record: &Record) -> bool {
    let has = |names: &[&str]| names.iter().all(|&name| record.contains_key(name));
    let is_error = record.len() == 2 && has(&["id", "error"]) && record["error"].starts_with('{');
    is_error || has(&["id", "text", "finish_reason"]) && !has(&["error"]) && !has(&[provenance::FIELD])
}
