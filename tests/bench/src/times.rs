//! Lists of times, and how figures are printed.

use std::hint::black_box;

use bench_contestant::stopwatch;
use railmask_engine::Vocabulary;

/// Times in microseconds, in order. Each figure of an empty list is NaN.
pub struct Times(Vec<f32>);

impl Times {
    pub fn new(times: impl Iterator<Item = f32>) -> Self {
        let mut times: Vec<f32> = times.collect();
        times.sort_unstable_by(f32::total_cmp);
        Self(times)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|&time| f64::from(time)).sum::<f64>() / self.0.len() as f64
    }

    /// The time that this share of them does not exceed.
    pub fn at(&self, share: f64) -> f64 {
        self.0
            .get(((self.0.len() as f64 * share).ceil() as usize).saturating_sub(1))
            .map_or(f64::NAN, |&time| time.into())
    }
}

/// The microseconds that it takes to copy one mask that is in the processor's cache.
///
/// That varies twofold with how the two masks lie to each other within a page. So this is the mean over places that an
/// allocator could choose, each with the best of several batches.
pub fn mask_copy(vocabulary: &Vocabulary) -> f64 {
    const COPIES: u32 = 100;
    const PLACES: usize = 16;
    /// In words: the places cover a page of 4 KiB, and each multiple of 16 bytes within a cache line.
    const SPACING: usize = 68;
    let words = vocabulary.mask_words();
    let (source, mut room) = (vec![1u32; words], vec![0; words + PLACES * SPACING]);
    let mut batch = |place: usize| {
        let (mask, clock) = (&mut room[place * SPACING..][..words], stopwatch());
        (0..COPIES).for_each(|_| black_box(&mut *mask).copy_from_slice(black_box(&source)));
        clock() / f64::from(COPIES)
    };
    (0..PLACES).map(|place| (0..20).map(|_| batch(place)).fold(f64::MAX, f64::min)).sum::<f64>() / PLACES as f64
}

/// With three significant digits, or as a whole number. A figure that could not be measured is a dash.
pub fn rounded(figure: f64) -> String {
    if figure.is_nan() {
        return "–".into();
    }
    format!("{figure:.*}", (2.0 - figure.log10().floor()).clamp(0.0, 4.0) as usize)
}

/// A row of a Markdown table.
pub fn row(head: &str, figures: impl IntoIterator<Item = f64>) -> String {
    format!("| {head} | {} |\n", figures.into_iter().map(rounded).collect::<Vec<_>>().join(" | "))
}

/// The first two lines of a Markdown table of figures.
pub fn heading(columns: &[&str]) -> String {
    format!("| | {} |\n|---|{}\n", columns.join(" | "), "--:|".repeat(columns.len()))
}
