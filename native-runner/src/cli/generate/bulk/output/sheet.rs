//! Results as CSV or TSV for a spreadsheet: the row's columns, the value's fields, then the result's.
//!
//! A spreadsheet may save the file again with other quotes, numbers and dates, and its user may sort it, correct cells
//! or add columns. So only the provenance of a saved record is interpreted, and its other cells are kept as they are.

use std::collections::HashSet;
use std::io;

use indexmap::IndexSet;

use super::{Format, has_provenance, not_a_result};
use crate::cli::generate::bulk::input::Row;
use crate::cli::generate::bulk::provenance;
use crate::cli::generate::bulk::record::{self, Record};
use crate::cli::generate::bulk::table::{Table, TableRow};

/// Without this mark Excel does not read a file as UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const EMPTY: &str = "\"\"";
/// The most columns that the output adds to the input's; further fields are only in `text`. Each new column costs a
/// rewrite of the file, and a model that picks its own keys has no end of them.
const MAX_ADDED_COLUMNS: usize = 256;
/// An object that is nested deeper than this is one cell of JSON.
const MAX_DEPTH: usize = 8;

/// What a column's name gets where the plain name is taken.
const OF_INPUT: &str = " (input)";
const OF_VALUE: &str = " (value)";
const OF_OUTPUT: &str = " (output)";

pub(super) struct Sheet<'a> {
    /// The columns of the input.
    columns: &'a IndexSet<String>,
    /// The names of a result's fields.
    fields: &'a [&'a str],
    delimiter: u8,
    /// The columns that the file has now.
    header: IndexSet<String>,
}

impl<'a> Sheet<'a> {
    pub fn new(columns: &'a IndexSet<String>, fields: &'a [&'a str], delimiter: u8) -> Self {
        Self { columns, fields, delimiter, header: IndexSet::new() }
    }

    /// The column for a result's `field`. The input's columns keep their names, so a field of the same name gets
    /// `suffix`. It keeps the suffix in a file that has it, even when the input no longer has the column.
    fn column_for(&self, field: &str, suffix: &str) -> String {
        let is_reserved = suffix != OF_OUTPUT && (self.fields.contains(&field) || field == provenance::FIELD);
        let mut name = format!("{field}{}", if is_reserved { suffix } else { "" });
        while self.columns.contains(&name) || self.header.contains(&format!("{name}{suffix}")) {
            name += suffix;
        }
        name
    }

    fn carried(&self, row: &Row) -> Record {
        let cells = self.columns.iter().map(|column| {
            let name = if column == provenance::FIELD { self.column_for_provenance() } else { column.clone() };
            (name, row.carried.get(column).map_or(EMPTY, String::as_str).to_owned())
        });
        cells.collect()
    }

    /// The name for an input column called `produced_by`, which the input has if it is the output of another job.
    fn column_for_provenance(&self) -> String {
        let mut name = provenance::FIELD.to_owned();
        while self.columns.contains(&name) {
            name += OF_INPUT;
        }
        name
    }

    /// Adds an empty `NAME (output)` cell for each result field that `record` lacks and whose name an input column has
    /// too. That column tells `refresh` later that the plain `NAME` is the input's.
    fn with_renamed_fields(&self, mut record: Record) -> Record {
        for field in self.fields.iter().copied().filter(|&field| self.columns.contains(field)) {
            record.entry(self.column_for(field, OF_OUTPUT)).or_insert_with(|| EMPTY.into());
        }
        record
    }

    fn write(&self, start: &str, rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<Vec<u8>> {
        let mut builder = csv::WriterBuilder::new();
        let mut writer =
            builder.delimiter(self.delimiter).terminator(csv::Terminator::CRLF).from_writer(Vec::from(start));
        for cells in rows {
            writer.write_record(
                cells.into_iter().map(|cell| if is_formula(&cell) { format!("'{cell}") } else { cell }),
            )?;
        }
        writer.into_inner().map_err(|error| error.into_error())
    }

    fn cells(&self, record: &Record) -> Vec<String> {
        self.header.iter().map(|name| record.get(name).map(|json| record::plain(json)).unwrap_or_default()).collect()
    }
}

impl Format for Sheet<'_> {
    fn parse(&mut self, text: &str) -> Result<Vec<Record>, String> {
        let Some(mut table) = Table::read(text, &[provenance::FIELD], true) else { return Ok(Vec::new()) };
        let provenance_column = table.header.cells.iter().position(|name| name == provenance::FIELD);
        let Some(provenance_column) = provenance_column.filter(|_| !table.has_title) else {
            return Err(not_a_result(1));
        };
        let is_cut_short = |row: &mut TableRow| {
            let provenance_column =
                row.cells.get(provenance_column).map(|cell| (provenance::FIELD.to_owned(), record::quote(cell)));
            !has_provenance(&Record::from_iter(provenance_column))
                && (!row.is_well_quoted || !text.ends_with(['\r', '\n']))
        };
        table.rows.pop_if(is_cut_short);
        let columns = table.columns()?;
        self.header = columns.keys().map(|name| unescape(name).to_owned()).collect();
        if b",;\t".contains(&table.delimiter) {
            self.delimiter = table.delimiter;
        }
        let records = table.rows.iter().map(|TableRow { line, cells, .. }| {
            let cell = |at: usize| record::quote(cells.get(at).map_or("", |cell| unescape(cell)));
            let record: Record = columns.iter().map(|(name, &at)| (unescape(name).to_owned(), cell(at))).collect();
            if has_provenance(&record) { Ok(record) } else { Err(not_a_result(*line)) }
        });
        records.collect()
    }

    fn combine(&self, row: &Row, mut result: Record) -> Record {
        let mut record = self.carried(row);
        let mut room = (self.columns.len() + MAX_ADDED_COLUMNS).saturating_sub(self.header.len().max(record.len()));
        for (field, json) in result.shift_remove("value").map(|value| value_fields(&value)).unwrap_or_default() {
            let name = self.column_for(&field, OF_VALUE);
            if self.header.contains(&name) || room > 0 {
                room -= usize::from(!self.header.contains(&name));
                record.entry(name).or_insert(json);
            }
        }
        let message = result.shift_remove("error").and_then(|error| record::parse(&error)?.swap_remove("message"));
        result.insert("error".into(), message.unwrap_or_else(|| EMPTY.into()));
        record.extend(result.into_iter().map(|(field, json)| (self.column_for(&field, OF_OUTPUT), json)));
        self.with_renamed_fields(record)
    }

    fn refresh(&self, row: &Row, mut saved: Record, changed: bool) -> Record {
        if !changed {
            return saved;
        }
        // The input may have gained a column with a name that a field of the result has had until now.
        let text = saved.get(&self.column_for("text", OF_OUTPUT)).or(saved.get("text"));
        let value = value_fields(&text.map(|text| record::plain(text)).unwrap_or_default());
        let fields = self.fields.iter().copied().map(|field| (field, OF_OUTPUT));
        for (field, suffix) in fields.chain(value.keys().map(|field| (field.as_str(), OF_VALUE))) {
            let name = self.column_for(field, suffix);
            if let Some(index) = saved.get_index_of(field).filter(|_| self.columns.contains(field)) {
                // This does nothing where the new name is there already, and so the old one is the input's.
                let _ = saved.replace_index(index, name);
            }
        }
        let mut record = self.carried(row);
        for (name, json) in saved {
            record.entry(name).or_insert(json);
        }
        self.with_renamed_fields(record)
    }

    fn is_annotated(&self, failed: &Record) -> bool {
        let own = [self.column_for("error", OF_OUTPUT), provenance::FIELD.into(), self.column_for_provenance()];
        failed.iter().any(|(name, cell)| cell != EMPTY && !self.columns.contains(name) && !own.contains(name))
    }

    fn whole_file(&mut self, records: &[&Record]) -> io::Result<Vec<u8>> {
        let used: HashSet<&String> = records.iter().flat_map(|record| record.keys()).collect();
        self.header.retain(|name| used.contains(name));
        for record in records {
            // A new column goes after the one that it follows in its record.
            record.keys().fold(0, |place, name| {
                let known = self.header.get_index_of(name);
                1 + known.unwrap_or_else(|| self.header.insert_before(place, name.clone()).0)
            });
        }
        // With the provenance last, a row that has it is whole.
        let Some(last) = self.header.shift_take(provenance::FIELD) else { return Ok(Vec::new()) };
        self.header.insert(last);
        let header = self.header.iter().cloned().collect();
        self.write(BYTE_ORDER_MARK, [header].into_iter().chain(records.iter().map(|record| self.cells(record))))
    }

    fn addition(&self, record: &Record) -> io::Result<Option<Vec<u8>>> {
        record.keys().all(|name| self.header.contains(name)).then(|| self.write("", [self.cells(record)])).transpose()
    }
}

/// The fields of an object, with dots in the names of nested ones. Any other value is the one field `value`.
fn value_fields(value: &str) -> Record {
    fn flatten(object: Record, prefix: &str, depth: usize, fields: &mut Record) {
        // Beside a key such as `a.b`, the name of a nested field could be taken.
        let can_nest = depth < MAX_DEPTH && !object.keys().any(|key| key.contains('.'));
        for (key, json) in object {
            // A header's names are read back trimmed, so a key that this would change is shown in quotes.
            let key = if key.is_empty() || key.trim() != key { record::quote(&key) } else { key };
            match record::parse(&json).filter(|inner| can_nest && !inner.is_empty()) {
                Some(inner) => flatten(inner, &format!("{prefix}{key}."), depth + 1, fields),
                None => drop(fields.insert(format!("{prefix}{key}"), json)),
            }
        }
    }
    let mut fields = Record::new();
    match record::parse(value) {
        Some(object) => flatten(object, "", 1, &mut fields),
        None => drop(fields.insert("value".into(), value.into())),
    }
    fields
}

/// Whether a spreadsheet could run this cell. A signed number is only a number, also with a decimal comma.
fn is_formula(cell: &str) -> bool {
    let is_number = cell.strip_prefix(['-', '+']).is_some_and(|rest| {
        let (digits, exponent) = rest.trim_end_matches('%').split_once(['e', 'E']).unwrap_or((rest, "0"));
        let digits = digits.trim_end_matches('%').replace(['.', ','], "");
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) && exponent.parse::<i32>().is_ok()
    });
    let opens_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    cell.starts_with(['\t', '\r']) || opens_formula && !is_number
}

/// A cell without the apostrophe that keeps it from being a formula.
fn unescape(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signed_number_is_no_formula() {
        for cell in
            ["=1+1", "+A1", "-1+1", "-e1", "-1e1+1", "@SUM(A1)", " =1", "\n=1", "\tx", "\rx", "＝1", "-", "-inf"]
        {
            assert!(is_formula(cell), "{cell:?}");
        }
        for cell in ["-5", "+5", "-1.5e-3", "-1,5", "-.5", "-5%", "a=1", "'=1", ""] {
            assert!(!is_formula(cell), "{cell:?}");
        }
    }

    #[test]
    fn nested_fields_get_names_that_cannot_clash() {
        let fields = |value| record::to_json(&value_fields(value));
        assert_eq!(fields(r#"{"b":{"c":1.50,"d":{}},"a":[1],"":2}"#), r#"{"b.c":1.50,"b.d":{},"a":[1],"\"\"":2}"#);
        assert_eq!(fields(r#"{"a.b":1,"a":{"b":2}}"#), r#"{"a.b":1,"a":{"b":2}}"#);
        assert_eq!(fields("[1]"), r#"{"value":[1]}"#);
    }
}
