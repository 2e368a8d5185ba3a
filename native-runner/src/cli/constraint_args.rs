//! The CONSTRAINT and style arguments that the commands share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use annotate_snippets::Level;
use railmask_decode::StyleOptions;
use railmask_engine::{Constraint, ExtraKeys, KeyOrder, Source, Spelling, Style, Whitespace};

use super::references::{SchemaFile, no_such_file};
use super::render::{Named, Sources};
use super::terminal::eprint_styled;
use super::{Failure, input};

/// The most files that a schema's `$ref`s may name. Each costs a compile, and a folder that links to itself has no end
/// of them.
const MAX_DOCUMENTS: usize = 1000;
/// The most warnings that are shown. A large generated schema can earn the same warning a thousand times.
pub(super) const MAX_WARNINGS: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Constraint")]
#[group(id = "constraint", multiple = false)]
struct SourceArgs {
    /// A JSON Schema, in JSON or YAML; `-` reads standard input. FILE#/POINTER picks a part of it, such as one schema
    /// of an OpenAPI document. A relative `$ref` names a file beside it
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Any JSON object
    #[arg(long)]
    json_object: bool,
    /// A regex that the whole output must match
    #[arg(long, value_name = "RE", allow_hyphen_values = true)]
    regex: Option<String>,
    /// A grammar in GBNF or Lark; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    grammar: Option<PathBuf>,
    /// A structural tag in XGrammar's JSON format; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    structural_tag: Option<PathBuf>,
    /// One of the allowed texts; repeat it for the others
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    choice: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Style")]
pub(super) struct StyleArgs {
    /// Between JSON tokens, and a Lark grammar's ignored text: bounded (the default), compact, spaced, any or regex:RE
    #[arg(long, value_name = "STYLE")]
    whitespace: Option<Whitespace>,
    /// The order of keys: declared (the default) or any
    #[arg(long, value_name = "ORDER")]
    key_order: Option<KeyOrder>,
    /// Keys that the schema does not mention: auto (the default) or allow
    #[arg(long, value_name = "RULE")]
    extra_keys: Option<ExtraKeys>,
    /// Numbers, escapes, \d, and terminals that would run together: plain (the default) or any
    #[arg(long, value_name = "STYLE")]
    spelling: Option<Spelling>,
    /// Allow every valid text: each style option that is not given is at its widest
    #[arg(long)]
    exact: bool,
}

impl StyleArgs {
    pub(super) fn style(&self) -> Style {
        let Self { ref whitespace, key_order, extra_keys, spelling, exact } = *self;
        StyleOptions { exact, whitespace: whitespace.clone(), key_order, extra_keys, spelling }.into()
    }
}

#[derive(clap::Args)]
pub(super) struct ConstraintArgs {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    pub(super) style: StyleArgs,
}

/// A constraint from the command line, with all that went into it.
pub(super) struct Compiled {
    pub(super) constraint: Constraint,
    pub(super) source: Source,
    pub(super) sources: Sources,
}

impl Compiled {
    /// The files that `$ref` named, by URI.
    pub(super) fn documents(&self) -> BTreeMap<String, String> {
        texts(&self.sources)
    }
}

impl ConstraintArgs {
    /// Compiles the constraint, if one was given. Errors and warnings go to standard error, with the source underlined.
    pub(super) fn compile(&self) -> Result<Option<Compiled>, Failure> {
        let file = self.source.schema.as_deref().map(SchemaFile::read).transpose()?;
        let Some((name, source)) = self.source.read(file.as_ref())? else { return Ok(None) };
        let style = self.style.style();
        let mut sources = Sources { main: Named { name, text: source.text().into_owned() }, ..Sources::default() };
        sources.documents.extend(file.as_ref().and_then(SchemaFile::document));
        let constraint = loop {
            let error = match Constraint::compile_with_documents(&source, &style, &texts(&sources)) {
                Ok(constraint) => break constraint,
                Err(error) => error,
            };
            let mut diagnostic = error.diagnostic().clone();
            if let (Some(uri), Some(file)) = (error.missing_document(), &file) {
                match file.referenced(uri) {
                    Some(_) if sources.documents.contains_key(uri) => {}
                    Some(_) if sources.documents.len() == MAX_DOCUMENTS => {
                        diagnostic.help = Some(format!("at most {MAX_DOCUMENTS} files are read; bundle them into one"));
                    }
                    Some(path) if path.is_file() => {
                        let document = Named { name: input::name(&path), text: input::read_text(&path)? };
                        sources.documents.insert(uri.to_owned(), document);
                        continue;
                    }
                    Some(path) => diagnostic.help = Some(no_such_file(&path)),
                    None => {}
                }
            }
            eprint_styled(&sources.diagnostic(Level::ERROR, &diagnostic));
            return Err(Failure::Refused);
        };
        let warnings = constraint.warnings();
        for warning in warnings.iter().take(MAX_WARNINGS) {
            eprint_styled(&format!("{}\n", sources.diagnostic(Level::WARNING, warning)));
        }
        if warnings.len() > MAX_WARNINGS {
            tracing::info!("and {} more warnings", warnings.len() - MAX_WARNINGS);
        }
        Ok(Some(Compiled { constraint, source, sources }))
    }

    /// As [`Self::compile`], for the commands that cannot do without a constraint.
    pub(super) fn require(&self) -> Result<Compiled, Failure> {
        let needed = "a constraint is needed: --schema FILE, --json-object, --regex RE, --grammar FILE, \
                      --structural-tag FILE or --choice TEXT";
        self.compile()?.ok_or_else(|| Failure::input(needed))
    }
}

impl SourceArgs {
    /// The source, and what messages call it. `schema` is the file that `--schema` names.
    fn read(&self, schema: Option<&SchemaFile>) -> Result<Option<(String, Source)>, Failure> {
        Ok(Some(if let Some(file) = schema {
            file.source()
        } else if let Some(path) = &self.grammar {
            (input::name(path), Source::Grammar(input::read_text(path)?))
        } else if let Some(path) = &self.structural_tag {
            (input::name(path), Source::StructuralTag(input::read_text(path)?))
        } else if let Some(regex) = &self.regex {
            ("--regex".into(), Source::Regex(regex.clone()))
        } else if self.json_object {
            ("--json-object".into(), Source::JsonObject)
        } else if !self.choice.is_empty() {
            ("--choice".into(), Source::Choice(self.choice.clone()))
        } else {
            return Ok(None);
        }))
    }
}

fn texts(sources: &Sources) -> BTreeMap<String, String> {
    sources.documents.iter().map(|(uri, document)| (uri.clone(), document.text.clone())).collect()
}
