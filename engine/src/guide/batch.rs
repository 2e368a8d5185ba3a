//! The masks of a batch, on whatever threads the caller has.

use std::sync::{Mutex, PoisonError};

use super::{Guide, GuideError};

/// Fills the mask of each row, and returns the rows' results in order. A row that fails does not affect the others.
///
/// The engine starts no threads. `spread` is given a worker, which fills rows until none is left, and may call it on
/// any number of threads at once: with rayon, `|worker| drop(pool.broadcast(|_| worker()))`. The calling thread fills
/// the rows that are left when `spread` returns, so `|_| ()` fills them all there.
///
/// ```
/// # use railmask_engine::*;
/// # let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
/// # let vocabulary = Vocabulary::new(bytes.chain([(b"</s>".to_vec(), TokenKind::End)]))?;
/// # let constraint = Constraint::compile(&Source::Regex("[01]+".into()), &Style::default())?;
/// let mut guides = vec![Guide::new(&constraint, &vocabulary)?; 8];
/// let words = vocabulary.mask_words();
/// let mut masks = vec![0; guides.len() * words];
/// let results = fill_masks(guides.iter_mut().zip(masks.chunks_mut(words)), |worker| {
///     std::thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(worker))));
/// });
/// assert!(results.iter().all(Result::is_ok));
/// assert!(masks.chunks(words).all(|mask| mask[1] == 0b11 << 16));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn fill_masks<'a>(
    rows: impl IntoIterator<Item = (&'a mut Guide, &'a mut [u32])>,
    spread: impl FnOnce(&(dyn Fn() + Sync)),
) -> Vec<Result<(), GuideError>> {
    let rows: Vec<_> = rows.into_iter().collect();
    let mut results = vec![Ok(()); rows.len()];
    // Rows are handed out one at a time, so a slow one holds up only the thread that has it.
    let queue = Mutex::new(rows.into_iter().zip(&mut results));
    let next_row = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let worker = || {
        while let Some(((guide, mask), result)) = next_row() {
            *result = guide.fill_mask(mask);
        }
    };
    spread(&worker);
    worker();
    drop(queue);
    results
}
