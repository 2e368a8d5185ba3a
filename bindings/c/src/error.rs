//! Errors as values, and the guard that makes one of a panic.

use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use railmask_decode::TrackError;
use railmask_engine::{
    Cause, CompileError, CompileErrorKind, Diagnostic, GuideError, Location, Rejection, VocabularyError,
};

use crate::arguments::{free, give, give_string};
use crate::railmask_string_free;

pub type Result<T> = std::result::Result<T, Box<Error>>;

/// What went wrong. Later versions may add kinds.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// An argument is NULL, not UTF-8, or out of range.
    RailmaskErrorArgument = 1,
    /// A vocabulary cannot be read, does not fit the model, or cannot write the constraint.
    RailmaskErrorVocabulary = 2,
    /// The source is not a well-formed schema, regex, grammar or structural tag.
    RailmaskErrorMalformed = 3,
    /// No text satisfies the constraint.
    RailmaskErrorUnsatisfiable = 4,
    /// The constraint cannot be enforced token by token.
    RailmaskErrorUnenforceable = 5,
    /// The constraint, or one step under it, is past a limit on size or work.
    RailmaskErrorTooLarge = 6,
    /// No valid output fits the budget.
    RailmaskErrorBudget = 7,
    /// The constraint does not allow a token or a text.
    RailmaskErrorNotAllowed = 8,
    /// The logits have NaN or infinity, or leave no allowed token. The model or its device is at fault.
    RailmaskErrorLogits = 9,
    /// A bug in Railmask. A guide that gave this gives it from then on.
    RailmaskErrorInternal = 10,
    /// Not a failure: the constraint compiles, but is probably not what was meant.
    RailmaskWarning = 11,
}

/// An error or a warning. Only the library makes one, and later versions may add fields at its end.
#[repr(C)]
#[derive(Debug)]
pub struct Error {
    pub kind: ErrorKind,
    /// What is wrong, with the place and the help, on one line.
    pub message: *const c_char,
    /// What to do about it, or NULL.
    pub help: *const c_char,
    /// The line in the constraint's source, from 1; or 0, if the cause has no place there.
    pub line: usize,
    /// The column, from 1, in characters.
    pub column: usize,
    /// The first byte of the place.
    pub start: usize,
    /// The byte after its last.
    pub end: usize,
    /// The place as a JSON pointer into a schema, or NULL.
    pub pointer: *const c_char,
    /// The URI of the document that holds the place, or NULL for the constraint's own source.
    pub document: *const c_char,
    /// The URI that a `$ref` names and that the options lack, or NULL.
    pub missing_document: *const c_char,
}

/// A copy of an error, which the caller frees.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_error_clone(error: *const Error) -> *mut Error {
    let Some(error) = (unsafe { error.as_ref() }) else { return ptr::null_mut() };
    let [message, help, pointer, document, missing_document] = error
        .strings()
        .map(|string| if string.is_null() { string } else { unsafe { CStr::from_ptr(string) }.to_owned().into_raw() });
    give(Error { message, help, pointer, document, missing_document, ..*error })
}

/// Frees an error and its strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_error_free(error: *mut Error) {
    unsafe { free(error) }
}

impl Drop for Error {
    fn drop(&mut self) {
        for string in self.strings() {
            // Each is null, or was a `CString`.
            unsafe { railmask_string_free(string.cast_mut()) };
        }
    }
}

fn optional(text: Option<&str>) -> *const c_char {
    text.map_or(ptr::null(), |text| give_string(text))
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Box<Self> {
        Self::at(kind, message, None, &Location::default())
    }

    pub fn argument(message: impl Display) -> Box<Self> {
        Self::new(ErrorKind::RailmaskErrorArgument, message)
    }

    pub fn internal(cause: &str) -> Box<Self> {
        let message = format!("Railmask failed ({cause}); this is a bug, so please report it");
        Self::new(ErrorKind::RailmaskErrorInternal, message)
    }

    pub fn diagnosed(kind: ErrorKind, diagnostic: &Diagnostic) -> Box<Self> {
        let location = diagnostic.labels.first().map(|label| label.location.clone()).unwrap_or_default();
        Self::at(kind, diagnostic, diagnostic.help.as_deref(), &location)
    }

    fn strings(&self) -> [*const c_char; 5] {
        [self.message, self.help, self.pointer, self.document, self.missing_document]
    }

    fn at(kind: ErrorKind, message: impl Display, help: Option<&str>, location: &Location) -> Box<Self> {
        Box::new(Self {
            kind,
            message: give_string(&message.to_string()),
            help: optional(help),
            line: location.line,
            column: location.column,
            start: location.span.start,
            end: location.span.end,
            pointer: optional(location.pointer.as_deref()),
            document: optional(location.document.as_deref()),
            missing_document: ptr::null(),
        })
    }
}

impl From<CompileError> for Box<Error> {
    fn from(error: CompileError) -> Self {
        let kind = match error.kind() {
            CompileErrorKind::Malformed => ErrorKind::RailmaskErrorMalformed,
            CompileErrorKind::Unsatisfiable => ErrorKind::RailmaskErrorUnsatisfiable,
            CompileErrorKind::Unenforceable => ErrorKind::RailmaskErrorUnenforceable,
            _ => ErrorKind::RailmaskErrorTooLarge,
        };
        let mut made = Error::diagnosed(kind, error.diagnostic());
        made.missing_document = optional(error.missing_document());
        made
    }
}

impl From<VocabularyError> for Box<Error> {
    fn from(error: VocabularyError) -> Self {
        Error::new(ErrorKind::RailmaskErrorVocabulary, error)
    }
}

impl From<Rejection> for Box<Error> {
    fn from(rejection: Rejection) -> Self {
        let kind = ErrorKind::RailmaskErrorNotAllowed;
        match &rejection.cause {
            Cause::Source { location, .. } => Error::at(kind, format!("{rejection}; at {location}"), None, location),
            _ => Error::new(kind, rejection),
        }
    }
}

impl From<GuideError> for Box<Error> {
    fn from(error: GuideError) -> Self {
        let kind = match &error {
            GuideError::NotAllowed { .. } | GuideError::UnknownToken { .. } => ErrorKind::RailmaskErrorNotAllowed,
            GuideError::RollbackTooFar { .. } | GuideError::MaskTooSmall { .. } => ErrorKind::RailmaskErrorArgument,
            GuideError::BudgetTooSmall { .. } => ErrorKind::RailmaskErrorBudget,
            GuideError::Unspellable { .. } => ErrorKind::RailmaskErrorVocabulary,
            GuideError::Memory { .. } | GuideError::TooMuchWork { .. } => ErrorKind::RailmaskErrorTooLarge,
            _ => ErrorKind::RailmaskErrorInternal,
        };
        Error::new(kind, error)
    }
}

impl From<TrackError> for Box<Error> {
    fn from(error: TrackError) -> Self {
        match error {
            TrackError::Guide(error) => error.into(),
            TrackError::Logits { .. } => Error::new(ErrorKind::RailmaskErrorLogits, error),
            _ => Error::new(ErrorKind::RailmaskErrorVocabulary, error),
        }
    }
}

/// Runs `work`, and turns a panic into an error.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(cause.unwrap_or("a panic")))
    })
}

/// The body of a function that can fail.
pub fn guarded(work: impl FnOnce() -> Result<()>) -> *mut Error {
    catch(work).err().map_or(ptr::null_mut(), Box::into_raw)
}
