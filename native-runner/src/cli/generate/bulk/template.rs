//! A prompt with `{column}` in the places that each row fills.
//!
//! Braces around what cannot be a name are text, so an example in JSON needs no escapes. `{{` and the `}}` that closes
//! it are single braces, as in Python.

use indexmap::IndexSet;

use crate::near_miss;

/// A message lists at most this many columns.
const MAX_LISTED: usize = 20;

pub(super) struct Template {
    parts: Vec<Part>,
    /// The columns that it names.
    pub columns: IndexSet<String>,
}

enum Part {
    Text(String),
    /// An index into the template's columns.
    Cell(usize),
}

impl Template {
    /// The template that is one column and nothing else.
    pub fn column(name: &str) -> Self {
        Self { parts: vec![Part::Cell(0)], columns: IndexSet::from([name.to_owned()]) }
    }

    /// What stands between each pair of braces, which is all that can be a column's name.
    pub fn names(text: &str) -> Vec<&str> {
        text.match_indices('{').filter_map(|(at, _)| braced(&text[at..])).map(|(name, _)| name).collect()
    }

    pub fn parse(text: &str, known: &IndexSet<String>) -> Result<Self, String> {
        let (mut parts, mut columns, mut literal) = (Vec::new(), IndexSet::new(), String::new());
        // For each literal brace that is open, how its closing one is written.
        let mut closers = Vec::new();
        let mut rest = text;
        let is_column = |name: &str| {
            known.contains(name)
                || is_name(name)
                || !name.contains('"')
                    && known.iter().any(|column| !is_name(column) && near_miss::is_near(name, column))
        };
        while let Some(next) = rest.chars().next() {
            let mut len = next.len_utf8();
            if let Some((name, after)) = braced(rest).filter(|&(name, _)| is_column(name)) {
                let column = find_column(name, known).ok_or_else(|| unknown_column(name, known))?;
                let column = columns.insert_full(column.clone()).0;
                parts.extend([Part::Text(std::mem::take(&mut literal)), Part::Cell(column)]);
                rest = after;
                continue;
            } else if next == '{' {
                let closer = if rest.starts_with("{{") { "}}" } else { "}" };
                len = closer.len();
                closers.push(closer);
            } else if next == '}' {
                len = closers.pop().filter(|closer| rest.starts_with(closer)).map_or(1, str::len);
            }
            literal.push(next);
            rest = &rest[len..];
        }
        parts.push(Part::Text(literal));
        if columns.is_empty() {
            return Err(format!(
                "the prompt names no column, so every row would be asked the same\n\
                 help: write a column's name in single braces where its cell belongs; {}",
                list(known)
            ));
        }
        Ok(Self { parts, columns })
    }

    /// The prompt, from a cell for each of the template's columns.
    pub fn fill(&self, cells: &[String]) -> String {
        let texts = self.parts.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Cell(column) => &cells[*column],
        });
        texts.collect()
    }
}

/// The column of this name, or else the only one that has it in another case of letters.
pub(super) fn find_column<'a>(name: &str, known: &'a IndexSet<String>) -> Option<&'a String> {
    let mut alike = known.iter().filter(|column| column.to_lowercase() == name.to_lowercase());
    known.get(name).or_else(|| alike.next().filter(|_| alike.next().is_none()))
}

/// Splits `{name} rest`, where the name has no brace in it.
fn braced(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('{')?;
    let (name, after) = inside.split_at(inside.find(['{', '}'])?);
    Some((name.trim(), after.strip_prefix('}')?))
}

/// Whether a text in braces was meant as a column, and not as JSON, a set or a regex's count.
fn is_name(text: &str) -> bool {
    text.contains(char::is_alphabetic) && !text.contains(['"', ':', ',', '\n'])
}

fn unknown_column(name: &str, known: &IndexSet<String>) -> String {
    let nearest = known.iter().min_by_key(|column| near_miss::distance(name, column));
    format!(
        "the prompt has {{{name}}}, and there is no such column{}\n\
         help: {}. For the braces themselves, write {{{{{name}}}}}",
        nearest.map(|column| format!("; the nearest is {column:?}")).unwrap_or_default(),
        list(known)
    )
}

pub(super) fn list(columns: &IndexSet<String>) -> String {
    let names: Vec<String> = columns.iter().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
    format!("the columns are {}{}", names.join(", "), if columns.len() > MAX_LISTED { " and more" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each cell is its column's name in braces and capitals, which a second expansion would trip over.
    fn fill(text: &str) -> Result<String, String> {
        let template = Template::parse(text, &["text", "Name, first", "2024"].map(String::from).into())?;
        let cells: Vec<String> = template.columns.iter().map(|name| format!("{{{}}}", name.to_uppercase())).collect();
        Ok(template.fill(&cells))
    }

    #[test]
    fn columns_are_filled_and_other_braces_are_text() {
        for (template, prompt) in [
            ("é {Text}{ text } {name, First} {2024}", "é {TEXT}{TEXT} {NAME, FIRST} {2024}"),
            (r#"{"a": {"b": "{text}"}} {"c": {}}"#, r#"{"a": {"b": "{TEXT}"}} {"c": {}}"#),
            (r#"{{"a": {{"b": {text}}}}}"#, r#"{"a": {"b": {TEXT}}}"#),
            ("{{text}} {{other}} {{{text}}}", "{text} {other} {{TEXT}}"),
            ("} [0-9]{4} {a, b} {...} {text} {", "} [0-9]{4} {a, b} {...} {TEXT} {"),
        ] {
            assert_eq!(fill(template).as_deref(), Ok(prompt));
        }
    }

    #[test]
    fn an_unknown_column_or_none_at_all_is_an_error() {
        assert!(fill("{txet}").unwrap_err().contains(r#"{txet}, and there is no such column; the nearest is "text""#));
        assert!(fill("{text} {Name, frist}").unwrap_err().contains(r#"the nearest is "Name, first""#));
        assert!(fill("Rate {{text}}").unwrap_err().contains("names no column"));
    }
}
