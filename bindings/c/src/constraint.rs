//! `railmask_constraint`.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr;
use std::str::FromStr;

use railmask_decode::StyleOptions;
use railmask_engine::{self as engine, Compiler, ConstraintSpec, Source, UnknownStyleValue};

use crate::arguments::{array, free, give, give_string, handle, returning, string};
use crate::error::{Error, ErrorKind, Result, guarded};
use crate::vocabulary::Vocabulary;

/// A compiled schema, regex, grammar, choice or structural tag. It belongs to no vocabulary.
pub struct Constraint {
    pub(crate) compiled: engine::Constraint,
    source: Source,
    documents: BTreeMap<String, String>,
}

/// A document that a `$ref` may name. Nothing is ever fetched.
#[repr(C)]
pub struct Document {
    pub uri: *const c_char,
    pub text: *const c_char,
}

/// How a constraint is compiled. All zeros, like a NULL pointer to it, gives the defaults.
#[repr(C)]
#[derive(Default)]
pub struct Options {
    /// Admit every valid text: each style option that is NULL is at its widest, and not at its default.
    pub exact: bool,
    /// "bounded" (the default), "compact", "spaced", "any" or "regex:PATTERN".
    pub whitespace: *const c_char,
    /// "declared" (the default) or "any".
    pub key_order: *const c_char,
    /// "auto" (the default) or "allow".
    pub extra_keys: *const c_char,
    /// "plain" (the default) or "any".
    pub spelling: *const c_char,
    pub documents: *const Document,
    pub document_count: usize,
}

/// Compiles a JSON Schema, written in JSON or YAML.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_json_schema(
    schema: *const c_char,
    options: *const Options,
    out: *mut *mut Constraint,
) -> *mut Error {
    unsafe { returning(out, || compile(Source::Schema(string(schema, "schema")?.into()), options)) }
}

/// Compiles a regex that the whole output must match.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_regex(
    regex: *const c_char,
    options: *const Options,
    out: *mut *mut Constraint,
) -> *mut Error {
    unsafe { returning(out, || compile(Source::Regex(string(regex, "regex")?.into()), options)) }
}

/// Compiles a grammar in GBNF or Lark.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_grammar(
    grammar: *const c_char,
    options: *const Options,
    out: *mut *mut Constraint,
) -> *mut Error {
    unsafe { returning(out, || compile(Source::Grammar(string(grammar, "grammar")?.into()), options)) }
}

/// Compiles a structural tag, written in JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_structural_tag(
    tag: *const c_char,
    options: *const Options,
    out: *mut *mut Constraint,
) -> *mut Error {
    unsafe { returning(out, || compile(Source::StructuralTag(string(tag, "tag")?.into()), options)) }
}

/// Compiles a choice of one of these texts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_choice(
    choices: *const *const c_char,
    count: usize,
    out: *mut *mut Constraint,
) -> *mut Error {
    let read = |(at, &choice)| unsafe { string(choice, &format!("choices[{at}]")) }.map(str::to_owned);
    let work = || {
        let choices = unsafe { array(choices, count, "choices") }?.iter().enumerate().map(read);
        unsafe { compile(Source::Choice(choices.collect::<Result<_>>()?), ptr::null()) }
    };
    unsafe { returning(out, work) }
}

/// What to tell the model about its constraint, in the prompt; NULL if there is no description of at most `max_bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_describe(
    constraint: *const Constraint,
    max_bytes: usize,
    out: *mut *mut c_char,
) -> *mut Error {
    let work = || {
        let Constraint { source, documents, .. } = unsafe { handle(constraint, "constraint") }?;
        let description = Compiler::shared().describe(source, documents, max_bytes)?;
        Ok(description.map_or(ptr::null_mut(), |description| give_string(description.text())))
    };
    unsafe { returning(out, work) }
}

/// One of the constraint's warnings, such as that of a misspelt keyword; NULL past the last. Free it as an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_warning(
    constraint: *const Constraint,
    index: usize,
    out: *mut *mut Error,
) -> *mut Error {
    let work = || {
        let sources = unsafe { handle(constraint, "constraint") }?.compiled.sources();
        let warning = sources.iter().flat_map(engine::Constraint::warnings).nth(index);
        let warning = warning.map(|warning| Error::diagnosed(ErrorKind::RailmaskWarning, &warning));
        Ok(warning.map_or(ptr::null_mut(), Box::into_raw))
    };
    unsafe { returning(out, work) }
}

/// Computes now the masks that outputs are likely to need. It changes no mask, and guides may step meanwhile, so call
/// it from a spare thread while the model reads the prompt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_warm(
    constraint: *const Constraint,
    vocabulary: *const Vocabulary,
) -> *mut Error {
    guarded(|| {
        let (constraint, vocabulary) =
            unsafe { (handle(constraint, "constraint")?, handle(vocabulary, "vocabulary")?) };
        constraint.compiled.warm(&vocabulary.0);
        Ok(())
    })
}

/// Tests a whole text. If the constraint does not allow it, the error says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_check(
    constraint: *const Constraint,
    text: *const c_char,
    len: usize,
) -> *mut Error {
    guarded(|| unsafe { Ok(handle(constraint, "constraint")?.compiled.check(array(text.cast(), len, "text")?)?) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_constraint_free(constraint: *mut Constraint) {
    unsafe { free(constraint) }
}

unsafe fn compile(source: Source, options: *const Options) -> Result<*mut Constraint> {
    let defaults = Options::default();
    let options = unsafe { options.as_ref() }.unwrap_or(&defaults);
    let style = unsafe {
        StyleOptions {
            exact: options.exact,
            whitespace: style_option(options.whitespace, "whitespace")?,
            key_order: style_option(options.key_order, "key_order")?,
            extra_keys: style_option(options.extra_keys, "extra_keys")?,
            spelling: style_option(options.spelling, "spelling")?,
        }
    };
    let mut documents = BTreeMap::new();
    for (at, document) in unsafe { array(options.documents, options.document_count, "documents") }?.iter().enumerate() {
        let read = |text, field| unsafe { string(text, &format!("documents[{at}].{field}")) }.map(str::to_owned);
        documents.insert(read(document.uri, "uri")?, read(document.text, "text")?);
    }
    let spec = ConstraintSpec::with_documents(source.clone(), style.into(), documents.clone());
    Ok(give(Constraint { compiled: Compiler::shared().compile(&spec)?, source, documents }))
}

unsafe fn style_option<T: FromStr<Err = UnknownStyleValue>>(value: *const c_char, name: &str) -> Result<Option<T>> {
    if value.is_null() {
        return Ok(None);
    }
    unsafe { string(value, name) }?.parse().map(Some).map_err(|error| Error::argument(format!("`{name}`: {error}")))
}
