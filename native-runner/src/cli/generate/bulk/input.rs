//! The input file of a batch, JSON Lines or a table, as rows.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexSet;

use super::record::{self, Record};
use super::table::Table;
use super::task::{self, Defaults, Task};
use super::template::{self, Template};
use super::{extension, provenance};
use crate::api::Fields;
use crate::cli::{Failure, input};

pub(in crate::cli) struct Input {
    pub rows: Vec<Row>,
    /// The names of the fields that any row carries.
    pub columns: IndexSet<String>,
    /// The delimiter, if the input is a table.
    pub delimiter: Option<u8>,
    pub warnings: Vec<String>,
}

pub(in crate::cli) struct Row {
    pub line: usize,
    /// The JSON text of its id, if it has one.
    pub id: Option<String>,
    /// The fields that go to the output as they are.
    pub carried: Record,
    /// The body of its request, or why it has none.
    pub body: Result<Record, String>,
    /// The row's cell for each column that the prompt template names.
    pub cells: Vec<String>,
    /// The hash of all that it asks of the model. Its id, its line and its other data are no part of that.
    pub hash: String,
}

impl Input {
    /// A fault of one row becomes that row's error. A fault of the file is an error here, before anything is run.
    pub fn read(path: &Path, template: Option<&str>) -> Result<Self, Failure> {
        let failed = |reason: String| Failure::Input(format!("{}: {reason}", input::name(path)));
        let bytes = input::read_bytes(path)?;
        if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xD0\xCF\x11\xE0") {
            return Err(failed("this is a workbook or an archive\nhelp: save the sheet as \"CSV UTF-8\"".into()));
        }
        let text = super::decode(bytes).map_err(failed)?;
        let is_table = match extension(path).as_str() {
            "csv" | "tsv" | "tab" => true,
            "jsonl" | "ndjson" | "json" => false,
            _ => !text.trim_start().starts_with(['{', '[']) && lines(&text).all(|(_, line)| parse(line).is_err()),
        };
        let mut input =
            if is_table { from_table(&text, template) } else { from_lines(&text, template) }.map_err(failed)?;
        let mut empty = input.rows.iter().filter(|row| !row.cells.is_empty() && row.cells.concat().trim().is_empty());
        if let Some(first) = empty.next() {
            let (line, count) = (first.line, 1 + empty.count());
            input.warnings.push(format!("the prompt's columns are empty in {count} of the rows, first on line {line}"));
        }
        Ok(input)
    }

    fn new(rows: Vec<Row>, delimiter: Option<u8>, warnings: Vec<String>) -> Self {
        let columns: IndexSet<&String> = rows.iter().flat_map(|row| row.carried.keys()).collect();
        Self { columns: columns.into_iter().cloned().collect(), rows, delimiter, warnings }
    }
}

impl Row {
    /// `settings` are the fields that may be part of the request, and `carried` those that the template can name.
    fn new(
        line: usize,
        id: Option<String>,
        mut carried: Record,
        settings: Record,
        template: Option<&Template>,
    ) -> Self {
        let failed = |carried, reason| Self { carried, id: id.clone(), ..Self::unreadable(line, reason) };
        let (mut body, mut cells) = (settings.clone(), Vec::new());
        if let Some(template) = template {
            for name in &template.columns {
                let Some(cell) = carried.get(name) else { return failed(carried, format!("{name:?} is missing")) };
                cells.push(record::plain(cell).replace("\r\n", "\n"));
            }
            let prompt = template.fill(&cells);
            if prompt.trim().is_empty() {
                return failed(carried, "the prompt is empty".into());
            }
            body.insert("prompt".into(), record::quote(&prompt));
        }
        let mut asked = settings;
        match Task::read(&body, &Defaults::default()) {
            Ok(task) => task.data_fields.iter().for_each(|name| drop(asked.swap_remove(name))),
            Err(bad) => return failed(carried, bad.message),
        }
        // The prompt is carried too: by it a reader knows a row that has no id.
        carried.retain(|name, _| !asked.contains_key(name) || ["prompt", "messages"].contains(&name.as_str()));
        asked.sort_keys();
        let asked = record::compact(&record::to_json(&asked)).unwrap_or_default();
        let hash = provenance::hash(cells.iter().chain([&asked]));
        Self { line, id, carried, body: Ok(body), cells, hash }
    }

    fn unreadable(line: usize, reason: String) -> Self {
        Self { line, id: None, carried: Record::new(), body: Err(reason), cells: Vec::new(), hash: String::new() }
    }

    /// The JSON text of the `id` of its result.
    pub fn label(&self) -> String {
        self.id.clone().unwrap_or_else(|| format!("\"line {}\"", self.line))
    }
}

/// The lines that are neither blank nor a Markdown fence, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.split(if text.contains('\n') { '\n' } else { '\r' });
    // Files that were joined with `cat` have byte-order marks in the middle.
    let lines = lines.map(|line| line.trim_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}'));
    (1..).zip(lines).filter(|(_, line)| !line.is_empty() && !is_fence(line))
}

/// Whether a line opens or closes the Markdown fence that a file was pasted with.
fn is_fence(line: &str) -> bool {
    line.strip_prefix("```").is_some_and(|language| language.chars().all(char::is_alphanumeric))
}

fn parse(line: &str) -> Result<Record, String> {
    Fields::parse(line).map_err(|bad| bad.message)?;
    Ok(record::parse(line).unwrap_or_default())
}

fn from_lines(text: &str, template: Option<&str>) -> Result<Input, String> {
    if text.trim_start().starts_with('[') {
        return Err("this is a JSON array; write one request a line, as `jq -c '.[]'` does".into());
    }
    let records: Vec<_> = lines(text).map(|(number, line)| (number, parse(line))).collect();
    let names: IndexSet<String> =
        records.iter().flat_map(|(_, record)| record).flat_map(Record::keys).cloned().collect();
    if names.is_empty() || template.is_none() && !names.contains("prompt") && !names.contains("messages") {
        return Err(format!(
            "no line is a JSON object{}\n\
             help: write each request on one line, as {{\"id\": 1, \"prompt\": \"…\"}}, or give a prompt that names \
             its fields, as 'Rate this: {{text}}'. A table's name must end in .csv or .tsv",
            if template.is_some() { "" } else { " with \"prompt\" or \"messages\"" }
        ));
    }
    let template = template.map(|text| Template::parse(text, &names)).transpose()?;
    let is_data = |name: &str| {
        template
            .as_ref()
            .is_some_and(|template| template.columns.contains(name) || ["prompt", "messages"].contains(&name))
    };
    let (mut rows, mut lines_by_id, mut used_settings) = (Vec::new(), HashMap::new(), IndexSet::new());
    for (line, record) in records {
        let record = match record {
            Ok(record) => record,
            Err(reason) => {
                rows.push(Row::unreadable(line, reason));
                continue;
            }
        };
        let id = record.get("id").filter(|&id| id != "null").and_then(|id| record::compact(id));
        let mut settings = record.clone();
        settings.retain(|name, _| !is_data(name));
        let row = Row::new(line, id, record, settings, template.as_ref());
        if let Some(id) = &row.id {
            let (first, hash) = lines_by_id.entry(id.clone()).or_insert_with(|| (line, row.hash.clone()));
            if *hash != row.hash {
                return Err(format!("lines {first} and {line} both have the id {id}, and ask different things"));
            }
        }
        let names = row.body.iter().flat_map(Record::keys);
        used_settings.extend(names.filter(|&name| name != "prompt" && !row.carried.contains_key(name)).cloned());
        rows.push(row);
    }
    // With a prompt template the file may well be a data set, whose `temperature` is a patient's and not a setting.
    let warnings = used_settings.iter().filter(|_| template.is_some());
    let warnings = warnings.map(|name| format!("the field {name:?} is read as a setting; if it is data, rename it"));
    Ok(Input::new(rows, None, warnings.collect()))
}

fn from_table(text: &str, template: Option<&str>) -> Result<Input, String> {
    let wanted = template.map_or_else(|| vec!["prompt"], Template::names);
    let read = |quoting| Table::read(text, &wanted, quoting).ok_or("it is empty");
    let mut table = read(true)?;
    // Excel quotes the cells of a TSV file as it does in CSV. Google Sheets and `cut` never do.
    // There a quote that opens one row's cell and a quote that ends a later row's would join whole rows into one cell.
    if table.delimiter == b'\t' {
        let unquoted = read(false)?;
        let width = unquoted.header.cells.len();
        let has_joined_rows =
            unquoted.rows.len() > table.rows.len() && unquoted.rows.iter().all(|row| row.cells.len() == width);
        if has_joined_rows || table.rows.iter().any(|row| !row.is_well_quoted) {
            table = unquoted;
        }
    }
    table.rows.pop_if(|row| is_fence(&row.cells.concat()) && table.has_title);
    let columns = table.columns()?;
    let names: IndexSet<String> = columns.keys().cloned().collect();
    let parsed = match (template, template::find_column("prompt", &names)) {
        (Some(text), _) => Template::parse(text, &names),
        (None, Some(column)) => Ok(Template::column(column)),
        (None, None) => Err(format!(
            "no column is called \"prompt\"\nhelp: give a prompt that names columns, as 'Rate this: {{text}}'; {}",
            template::list(&names)
        )),
    };
    let header = table.header.line;
    let parsed = parsed.map_err(|reason| format!("{reason}\nnote: line {header} was read as the header"))?;
    let is_repeated = |name: &&String| table.header.cells.iter().filter(|cell| cell == name).count() > 1;
    if let Some(name) = parsed.columns.iter().find(is_repeated) {
        return Err(format!("line {header} has two columns called {name:?}\nhelp: rename one"));
    }
    if table.rows.is_empty() {
        return Err(format!("there are no rows below the header on line {header}"));
    }

    let title = table.has_title.then(|| format!("line {header} is the header; what is above it is skipped"));
    let is_setting = |name: &&String| task::setting_like(name).is_some() && (template.is_none() || name.contains('_'));
    let settings = names.difference(&parsed.columns).filter(is_setting);
    let settings = settings.map(|name| format!("the column {name:?} is data; a table's settings are the flags"));
    let warnings = title.into_iter().chain(settings).collect();
    let id_column = template::find_column("id", &names);
    let rows = table.rows.iter().map(|row| {
        let cells = columns.iter().filter_map(|(name, &at)| Some((name.clone(), record::quote(row.cells.get(at)?))));
        let carried: Record = cells.collect();
        let id = id_column.and_then(|name| carried.get(name)).filter(|&id| id != "\"\"").cloned();
        Row::new(row.line, id, carried, Record::new(), Some(&parsed))
    });
    Ok(Input::new(rows.collect(), Some(table.delimiter), warnings))
}
