//! Runs a loop with the widest vector instructions that the processor has.
//!
//! A build for x86-64 may assume only SSE2. So a plain loop is compiled three times here, and the processor picks at run
//! time. On other targets the loop is compiled once, for NEON or simd128, which they always have.

use std::fmt;

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy)]
pub(crate) struct Instructions(Level);

/// Private, so that only [`Instructions::available`] can claim a level.
#[derive(Clone, Copy, Debug)]
enum Level {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Instructions {
    /// The widest first.
    #[inline]
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            Level::Avx512,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2,
            Level::Baseline,
        ];
        levels.into_iter().filter(|level| level.is_detected()).map(Self)
    }

    /// Runs `kernel`, as compiled for these instructions.
    #[inline]
    #[allow(unsafe_code)]
    pub fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        match self.0 {
            Level::Baseline => kernel(),
            // SAFETY: a level is in an `Instructions` only if `is_detected` found each feature that its function enables.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { with_avx2(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { with_avx512(kernel) },
        }
    }
}

impl fmt::Debug for Instructions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Level {
    #[inline]
    fn is_detected(self) -> bool {
        match self {
            Self::Baseline => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt"),
            // Asking for VPOPCNTDQ also leaves out the first processors with AVX-512, which slow their clock for it.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512vpopcntdq")
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512vpopcntdq")]
fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

/// Runs `kernel` with the widest instructions. Only what is inlined into it gets them, so mark the closure, and any large
/// function that it calls, `#[inline(always)]`.
#[inline]
pub(crate) fn widest<R>(kernel: impl FnOnce() -> R) -> R {
    Instructions::available().next().unwrap_or(Instructions(Level::Baseline)).run(kernel)
}
