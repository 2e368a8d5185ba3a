//! What each keyword, style option and fault means, as texts that a schema accepts and rejects.

mod advice;
mod containers;
mod cuts;
mod descriptions;
mod drafts;
mod errors;
mod references;
mod scalars;
mod sizes;
mod sloppy;
mod style;
mod yaml;

use std::sync::LazyLock;

use railmask_engine::{CompileError, Constraint, Guide, Source, Style, TokenKind, Vocabulary};

/// Token `b` is the byte `b`.
static BYTES: LazyLock<Vocabulary> = LazyLock::new(|| {
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    Vocabulary::new(bytes.chain([(b"</s>".to_vec(), TokenKind::End)])).unwrap()
});

struct Check(Constraint);

fn compile(schema: impl ToString, style: &Style) -> Result<Constraint, CompileError> {
    Constraint::compile(&Source::Schema(schema.to_string()), style)
}

/// In the exact style.
#[track_caller]
fn check(schema: impl ToString) -> Check {
    Check(compile(schema, &Style::exact()).unwrap())
}

#[track_caller]
fn styled(schema: impl ToString) -> Check {
    Check(compile(schema, &Style::default()).unwrap())
}

impl Check {
    /// The guide after `text`, if each byte of it is in its mask.
    fn after(&self, text: &str) -> Option<Guide> {
        let (mut guide, mut mask) = (Guide::new(&self.0, &BYTES).unwrap(), [0; 9]);
        for byte in text.bytes() {
            guide.fill_mask(&mut mask).unwrap();
            let allowed = mask[usize::from(byte / 32)] >> (byte % 32) & 1 == 1;
            assert_eq!(guide.advance(byte.into()).is_ok(), allowed, "the mask is wrong after {guide:?}");
            allowed.then_some(())?;
        }
        Some(guide)
    }

    #[track_caller]
    fn accepts<T: AsRef<str>>(&self, texts: impl IntoIterator<Item = T>) -> &Self {
        for text in texts {
            assert!(
                self.after(text.as_ref()).is_some_and(|guide| guide.is_complete()),
                "{:.200} is rejected",
                text.as_ref()
            );
        }
        self
    }

    #[track_caller]
    fn rejects<T: AsRef<str>>(&self, texts: impl IntoIterator<Item = T>) -> &Self {
        for text in texts {
            assert!(
                self.after(text.as_ref()).is_none_or(|guide| !guide.is_complete()),
                "{:.200} is accepted",
                text.as_ref()
            );
        }
        self
    }

    /// Each text is masked at its last byte, and can be finished up to there.
    #[track_caller]
    fn stops<T: AsRef<str>>(&self, texts: impl IntoIterator<Item = T>) -> &Self {
        for text in texts {
            let text = text.as_ref();
            assert!(self.after(text).is_none(), "{text:.200} can go on");
            self.ending(&text[..text.len() - 1]);
        }
        self
    }

    /// The witness after `prefix`.
    #[track_caller]
    fn ending(&self, prefix: &str) -> String {
        let Some(mut guide) = self.after(prefix) else { panic!("{prefix:.200} is masked") };
        guide.finishing_tokens().into_iter().for_each(|token| guide.advance(token).unwrap());
        assert!(guide.is_complete(), "{guide:?} is not finished");
        String::from_utf8(guide.text()[prefix.len()..].to_vec()).unwrap()
    }
}
