//! Reads CSV and TSV as spreadsheets save them.
//!
//! Neither the delimiter nor the place of the header is guessed from how the rows look. The caller knows some names
//! that the header must have, and the reading that finds them is taken.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::near_miss;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// ASCII's unit separator, which no text has. It stands for the delimiter of a table with one column.
const NO_DELIMITER: u8 = 0x1F;
/// The header is looked for below at most this many rows of titles and notes.
const MAX_TITLE_ROWS: usize = 30;

pub(super) struct Table {
    pub delimiter: u8,
    /// Whether there is text above the header.
    pub has_title: bool,
    pub header: TableRow,
    /// The rows below the header, without the empty ones.
    pub rows: Vec<TableRow>,
}

pub(super) struct TableRow {
    /// The line of the file on which it starts.
    pub line: usize,
    pub cells: Vec<String>,
    /// Whether each cell that opens with a quote closes with one. The parser reads on where one does not, and then
    /// drops quotes or joins rows.
    pub is_well_quoted: bool,
}

impl Table {
    /// Reads a table whose header should have the names in `wanted`. `None` if the text has no cells. Without `quoting`
    /// a quote is a character like any other.
    pub fn read(text: &str, wanted: &[&str], quoting: bool) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let declared = declared_delimiter(text);
        let rows = |delimiter| rows(text, delimiter, quoting).skip(usize::from(declared.is_some()));
        let delimiters = declared.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let candidates = delimiters
            .iter()
            .flat_map(|&delimiter| rows(delimiter).take(MAX_TITLE_ROWS + 1).map(move |row| (delimiter, row)));
        let (delimiter, mut header) = candidates.min_by_key(|(_, row)| Reverse(row.header_score(wanted)))?;

        // A title is narrower than the header. Below a row that is as full, a cell with a wanted name is only data.
        let is_as_full = |row: &TableRow| header.filled() > 1 && row.filled() >= header.filled();
        if let Some(first) = rows(delimiter).find(is_as_full) {
            header = first;
        }
        let delimiter = if header.cells.len() == 1 { NO_DELIMITER } else { delimiter };
        let (above, mut below): (Vec<_>, Vec<_>) = rows(delimiter).partition(|row| row.line <= header.line);
        // Files that were joined with `cat` have the header again.
        let is_header = |row: &TableRow| row.names().eq(header.names()) && header.cells.len() > 1;
        below.retain(|row| !is_header(row));
        // In a file that was typed as `a, b`, the space belongs to the comma.
        if header.cells.iter().skip(1).all(|cell| cell.starts_with(' ')) {
            for cell in below.iter_mut().flat_map(|row| row.cells.iter_mut().skip(1)) {
                *cell = cell.trim_start_matches(' ').to_owned();
            }
        }
        header.cells = header.names().map(str::to_owned).collect();
        Some(Self { delimiter, has_title: above.len() > 1, header, rows: below })
    }

    /// The index of each column, by a name that no other has. One with neither a name nor content is left out.
    pub fn columns(&self) -> Result<IndexMap<String, usize>, String> {
        let names = &self.header.cells;
        let mut is_used: Vec<bool> = names.iter().map(|name| !name.is_empty()).collect();
        for TableRow { line, cells, is_well_quoted } in [&self.header].into_iter().chain(&self.rows) {
            if !is_well_quoted {
                return Err(format!(
                    "line {line} has a cell that starts with a quote and does not end with one\n\
                     help: put the whole cell in quotes, and double each quote inside it"
                ));
            }
            for (index, _) in cells.iter().enumerate().filter(|(_, cell)| !is_blank(cell)) {
                *is_used.get_mut(index).ok_or_else(|| {
                    format!(
                        "line {line} has {} cells, and the header on line {} has {}\n\
                         help: a cell with {:?} in it needs quotes, with no space before them",
                        cells.len(),
                        self.header.line,
                        names.len(),
                        char::from(self.delimiter)
                    )
                })? = true;
            }
        }
        let mut columns = IndexMap::new();
        for (index, name) in names.iter().enumerate().filter(|&(index, _)| is_used[index]) {
            let mut name = if name.is_empty() { format!("column {}", index + 1) } else { name.clone() };
            while columns.contains_key(&name) {
                name += &format!(" (column {})", index + 1);
            }
            columns.insert(name, index);
        }
        Ok(columns)
    }
}

impl TableRow {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim_start_matches('\u{feff}').trim())
    }

    /// The number of cells that are not empty.
    fn filled(&self) -> usize {
        self.names().filter(|name| !name.is_empty()).count()
    }

    /// A score that is greatest for the likeliest header: the first row that has the most of the wanted names, or where
    /// none has any, the widest.
    fn header_score(&self, wanted: &[&str]) -> impl Ord + use<> {
        let count = |same: fn(&str, &str) -> bool| {
            wanted.iter().filter(|wanted| self.names().any(|name| same(wanted, name))).count()
        };
        let (exact, near) = (count(|a, b| a.to_lowercase() == b.to_lowercase()), count(near_miss::is_near));
        // A title may be the very name of a column, but it stands alone in its row.
        let has_several = self.filled() > 1;
        (exact, near, has_several, Reverse(if near > 0 { self.line } else { 0 }), self.cells.len())
    }
}

/// Excel takes a first line such as `sep=;` to name the delimiter.
fn declared_delimiter(text: &str) -> Option<u8> {
    match text.trim_start_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ (b'\t' | b' '..=b'~'), b'\r' | b'\n' | b'"', ..] => {
            Some(*delimiter)
        }
        _ => None,
    }
}

fn is_blank(cell: &str) -> bool {
    cell.chars().all(|c| c.is_whitespace() || c.is_control())
}

fn rows(text: &str, delimiter: u8, quoting: bool) -> impl Iterator<Item = TableRow> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.has_headers(false).flexible(true).delimiter(delimiter).quoting(quoting);
    let (mut line, mut counted) = (1, 0);
    // Reading cannot fail: the text is in memory, it is split at ASCII characters, and rows may have any length.
    let rows = reader.from_reader(text.as_bytes()).into_records().flatten().filter_map(move |record| {
        let written = text.get(record.position()?.byte() as usize..)?.trim_start_matches(['\r', '\n']);
        let start = text.len() - written.len();
        let passed = &text[counted..start];
        line += passed.matches(['\r', '\n']).count() - passed.matches("\r\n").count();
        counted = start;
        let cells: Vec<String> = record.iter().map(str::to_owned).collect();
        Some(TableRow { line, is_well_quoted: !quoting || is_well_quoted(written, &cells), cells })
    });
    rows.filter(|row| !row.cells.iter().all(|cell| is_blank(cell)))
}

/// Whether `written` starts with these cells, each of them either as it is or properly quoted.
fn is_well_quoted(written: &str, cells: &[String]) -> bool {
    let after = cells.iter().try_fold(written, |written, cell| {
        let rest = match written.strip_prefix('"') {
            Some(inside) => inside.strip_prefix(&cell.replace('"', "\"\""))?.strip_prefix('"')?,
            None => written.strip_prefix(cell)?,
        };
        Some(rest.get(1..).unwrap_or_default())
    });
    after.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row's line, and its cell in the column `text`.
    fn texts(file: &str) -> Result<Vec<(usize, String)>, String> {
        let table = Table::read(file, &["text"], true).unwrap();
        let index = table.columns()?["text"];
        Ok(table.rows.iter().map(|row| (row.line, row.cells[index].clone())).collect())
    }

    #[test]
    fn the_header_tells_the_delimiter_and_where_the_rows_start() {
        for (file, line, text) in [
            ("id,text\n1,a;b;c", 2, "a;b;c"),
            ("id;text\r\n\r\n;\r\n1;a,b,c\r\n", 4, "a,b,c"),
            ("id\ttext\t\t\r1\t\"a\"\"b\"\t\t\r", 2, "a\"b"),
            ("sep=:\nid:text\n1:a,b", 3, "a,b"),
            ("Reviews, spring, 2024;\n;\nid;text\n1;\"a\r\nb\"\n\u{1a}", 4, "a\r\nb"),
            ("Text,\nid,text\n1,a", 3, "a"),
            ("text\na, b; c", 2, "a, b; c"),
            ("id, text\n1, a", 2, "a"),
            ("id,text\n\u{feff}id,text\ntext,a", 3, "a"),
        ] {
            assert_eq!(texts(file), Ok(vec![(line, text.to_owned())]), "{file:?}");
        }
    }

    #[test]
    fn a_row_that_would_be_misread_is_refused_by_its_line() {
        for (file, cause) in [
            ("id,text\n1,\"a\nb\"\n2,c, d", "line 4 has 3 cells, and the header on line 1 has 2"),
            ("id,text\n1,\"a\n2,b\n", "line 2 has a cell that starts with a quote"),
            ("id,text\n1,\"Good\" it is\n", "line 2 has a cell that starts with a quote"),
        ] {
            assert!(texts(file).unwrap_err().starts_with(cause), "{file:?}");
        }
    }

    #[test]
    fn every_column_with_content_gets_a_name_of_its_own() {
        let columns = Table::read(",text,a,a,,\n0,b,,,,", &["text"], true).unwrap().columns().unwrap();
        assert_eq!(Vec::from_iter(columns.keys()), ["column 1", "text", "a", "a (column 4)"]);
    }
}
