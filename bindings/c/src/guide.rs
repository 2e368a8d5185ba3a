//! `railmask_guide`.

use std::ffi::c_char;

use railmask_decode::LogitsGuide;

use crate::arguments::{array, array_mut, free, give, give_string, handle, handle_mut, lend, returning};
use crate::constraint::Constraint;
use crate::error::{Error, Result, catch, guarded};
use crate::vocabulary::Vocabulary;

/// Follows one output, token by token. A call that it refuses leaves it as it was.
pub struct Guide {
    inner: LogitsGuide,
    /// A panic may have left it half changed, so it is never used again.
    is_poisoned: bool,
    /// The forced tokens that were last lent to the caller.
    forced: Vec<u32>,
}

impl Guide {
    fn give(inner: LogitsGuide) -> *mut Self {
        give(Self { inner, is_poisoned: false, forced: Vec::new() })
    }
}

unsafe fn read<'a>(guide: *const Guide) -> Result<&'a LogitsGuide> {
    match unsafe { handle(guide, "guide") }? {
        Guide { is_poisoned: true, .. } => Err(Error::internal("an earlier call on this guide panicked")),
        guide => Ok(&guide.inner),
    }
}

unsafe fn change<T>(guide: *mut Guide, work: impl FnOnce(&mut LogitsGuide) -> Result<T>) -> Result<T> {
    unsafe { read(guide) }?;
    let guide = unsafe { handle_mut(guide, "guide") }?;
    guide.is_poisoned = true;
    let result = work(&mut guide.inner);
    guide.is_poisoned = false;
    result
}

/// The body of a function that asks a question and cannot fail. After a panic, the guide's next error tells of it.
unsafe fn ask(guide: *mut Guide, question: impl FnOnce(&mut LogitsGuide) -> bool) -> bool {
    catch(|| unsafe { change(guide, |guide| Ok(question(guide))) }).unwrap_or(false)
}

/// A guide at the start of an output, with no budget.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_new(
    vocabulary: *const Vocabulary,
    constraint: *const Constraint,
    out: *mut *mut Guide,
) -> *mut Error {
    let work = || {
        let (vocabulary, constraint) =
            unsafe { (handle(vocabulary, "vocabulary")?, handle(constraint, "constraint")?) };
        Ok(Guide::give(LogitsGuide::new(&constraint.compiled, &vocabulary.0)?))
    };
    unsafe { returning(out, work) }
}

/// Forks the output. It costs a copy of a few flat buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_clone(guide: *const Guide, out: *mut *mut Guide) -> *mut Error {
    unsafe { returning(out, || Ok(Guide::give(read(guide)?.clone()))) }
}

/// From now on, masks allow only tokens after which the output can be complete within `tokens` more tokens, the end
/// token not counted. `SIZE_MAX` lifts the budget.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_set_budget(guide: *mut Guide, tokens: usize) -> *mut Error {
    let tokens = (tokens != usize::MAX).then_some(tokens);
    guarded(|| unsafe { change(guide, |guide| Ok(guide.set_budget(tokens)?)) })
}

/// Writes which tokens are allowed next: token `t` is bit `t % 32` of word `t / 32`. The buffer may have more words than
/// `railmask_vocabulary_mask_words`; the rest are cleared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_fill_mask(guide: *mut Guide, mask: *mut u32, words: usize) -> *mut Error {
    guarded(|| unsafe { change(guide, |guide| Ok(guide.fill_mask(array_mut(mask, words, "mask")?)?)) })
}

/// Checks the model's logits, and sets those of the tokens that are not allowed to minus infinity. It also notes what
/// was kept from the model, for `railmask_guide_is_steered` and `railmask_guide_cuts`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_mask_logits(guide: *mut Guide, logits: *mut f32, count: usize) -> *mut Error {
    guarded(|| unsafe { change(guide, |guide| Ok(guide.mask_logits(array_mut(logits, count, "logits")?)?)) })
}

/// Whether one token is in the mask.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_allows(guide: *mut Guide, token: u32) -> bool {
    unsafe { ask(guide, |guide| guide.fits(token)) }
}

/// Takes a token. After an end token, only more end tokens are allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_advance(guide: *mut Guide, token: u32) -> *mut Error {
    guarded(|| unsafe { change(guide, |guide| Ok(guide.advance(token)?)) })
}

/// Takes all of these tokens or, if one is not allowed, none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_advance_all(guide: *mut Guide, tokens: *const u32, count: usize) -> *mut Error {
    // They are copied, as they may be the guide's own.
    guarded(|| unsafe {
        let tokens = array(tokens, count, "tokens")?.to_vec();
        change(guide, |guide| Ok(guide.advance_all(&tokens)?))
    })
}

/// Takes back the last `count` tokens, end tokens too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_rollback(guide: *mut Guide, count: usize) -> *mut Error {
    guarded(|| unsafe { change(guide, |guide| Ok(guide.rollback(count)?)) })
}

/// Goes back to the start of the output. The budget stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_reset(guide: *mut Guide) -> *mut Error {
    let reset = |guide: &mut LogitsGuide| {
        guide.reset();
        Ok(())
    };
    guarded(|| unsafe { change(guide, reset) })
}

/// The tokens that have to come next, so that the model need not be asked. They last until this is called again. It
/// does not advance.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_forced_tokens(guide: *mut Guide, count: *mut usize) -> *const u32 {
    let forced = catch(|| {
        let forced = unsafe { change(guide, |guide| Ok(guide.forced_tokens())) }?;
        let kept = &mut unsafe { handle_mut(guide, "guide") }?.forced;
        *kept = forced;
        Ok(kept.as_slice())
    });
    unsafe { lend(forced.ok(), count) }
}

/// Whether the output so far satisfies the constraint, so that end tokens are allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_is_complete(guide: *const Guide) -> bool {
    catch(|| Ok(unsafe { read(guide) }?.is_complete())).unwrap_or(false)
}

/// Whether nothing but an end token can follow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_must_end(guide: *mut Guide) -> bool {
    unsafe { ask(guide, |guide| guide.must_end()) }
}

/// Whether an end token has been taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_has_ended(guide: *const Guide) -> bool {
    unsafe { read(guide) }.is_ok_and(|guide| guide.has_ended())
}

/// The tokens so far. They last until the next call that takes the guide without `const`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_tokens(guide: *const Guide, count: *mut usize) -> *const u32 {
    unsafe { lend(read(guide).ok().map(|guide| guide.tokens()), count) }
}

/// The bytes of the output so far, with no NUL after them. They may stop inside a character, and last until the next
/// call that takes the guide without `const`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_text(guide: *const Guide, len: *mut usize) -> *const c_char {
    unsafe { lend(read(guide).ok().map(|guide| guide.text()), len) }.cast()
}

/// Whether the budget kept the model from a token that it preferred, at a step that `railmask_guide_mask_logits` saw.
/// The output is valid all the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_is_steered(guide: *const Guide) -> bool {
    unsafe { read(guide) }.is_ok_and(LogitsGuide::is_steered)
}

/// The values that a bound kept from being what the model wanted, at the steps that `railmask_guide_mask_logits` saw.
/// They come as JSON, such as `[{"pointer":"/poem","keyword":"maxLength"}]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_cuts(guide: *const Guide, out: *mut *mut c_char) -> *mut Error {
    unsafe { returning(out, || Ok(give_string(&serde_json::json!(read(guide)?.cuts()).to_string()))) }
}

/// Where the output stands, as a JSON object: its `path`, the `active` parts of the source, its `counters`, what is
/// `expected` next, and whether it is `complete`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_position(guide: *const Guide, out: *mut *mut c_char) -> *mut Error {
    unsafe { returning(out, || Ok(give_string(&serde_json::json!(read(guide)?.position()).to_string()))) }
}

/// Why the constraint does not allow a token next, as an error with the place in the source; NULL if it does. The
/// budget is not asked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_why_not(guide: *const Guide, token: u32) -> *mut Error {
    guarded(|| unsafe { read(guide) }?.why_not(token).map_or(Ok(()), |rejection| Err(rejection.into())))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_guide_free(guide: *mut Guide) {
    unsafe { free(guide) }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use railmask_engine::{self as engine, TokenKind};

    use super::*;
    use crate::error::ErrorKind;

    fn internal_message(error: *mut Error) -> String {
        assert!(!error.is_null());
        let error = unsafe { Box::from_raw(error) };
        assert_eq!(error.kind, ErrorKind::RailmaskErrorInternal);
        unsafe { CStr::from_ptr(error.message) }.to_string_lossy().into_owned()
    }

    #[test]
    fn a_panic_is_an_error_and_ends_that_guide() {
        let tokens = [(b"a".to_vec(), TokenKind::Ordinary), (b"</s>".to_vec(), TokenKind::End)];
        let vocabulary = engine::Vocabulary::new(tokens).unwrap();
        let guide = Guide::give(LogitsGuide::new(&engine::Constraint::literal("aa"), &vocabulary).unwrap());
        unsafe {
            assert!(railmask_guide_allows(guide, 0));
            let error = guarded(|| change(guide, |_| panic!("a broken invariant")));
            assert!(internal_message(error).contains("a broken invariant"));
            assert!(!railmask_guide_allows(guide, 0));
            assert!(internal_message(railmask_guide_advance(guide, 0)).contains("an earlier call"));
            railmask_guide_free(guide);
        }
    }
}
