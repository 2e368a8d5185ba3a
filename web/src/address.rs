//! What a page's address can ask for: a view in its query, and something to open in its fragment.

use railmask_protocol::LINK_PREFIX;

use crate::permalink;

const EXAMPLE: &str = "#example=";
const LESSON: &str = "#lesson=";

/// How the page is laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Full,
    /// For a projector: the path and the step, large.
    Present,
    /// For a frame in another page. It neither reads nor changes the visitor's kept work.
    Embed,
}

impl View {
    /// The value of `view` in the query.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Full => None,
            Self::Present => Some("present"),
            Self::Embed => Some("embed"),
        }
    }

    /// Course platforms add parameters of their own, so the others are ignored.
    pub fn of(query: &str) -> Self {
        let name = query.split(['?', '&']).find_map(|parameter| parameter.strip_prefix("view="));
        [Self::Present, Self::Embed].into_iter().find(|view| view.name() == name).unwrap_or_default()
    }

    pub fn query(self) -> String {
        self.name().map(|name| format!("?view={name}")).unwrap_or_default()
    }
}

/// What a fragment opens. Steps count from 0 here, and from 1 in the address as on the screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    Nothing,
    /// A request that the runner remembers.
    Request(&'a str),
    Permalink(&'a str),
    Example(&'a str, Option<usize>),
    Lesson(&'a str, Option<usize>),
    Unknown,
}

impl<'a> Target<'a> {
    pub fn of(fragment: &'a str) -> Self {
        let with_step = |prefix| match fragment.strip_prefix(prefix)?.split_once('/') {
            Some((id, step)) => Some((id, Some(step.parse::<usize>().ok()?.checked_sub(1)?))),
            None => Some((fragment.strip_prefix(prefix)?, None)),
        };
        let known = (fragment.strip_prefix(LINK_PREFIX).map(Self::Request))
            .or_else(|| fragment.strip_prefix(permalink::PREFIX).map(Self::Permalink))
            .or_else(|| with_step(EXAMPLE).map(|(id, step)| Self::Example(id, step)))
            .or_else(|| with_step(LESSON).map(|(id, step)| Self::Lesson(id, step)));
        known.unwrap_or(if fragment.is_empty() { Self::Nothing } else { Self::Unknown })
    }
}

/// The fragment that opens a lesson at a step.
pub fn lesson_fragment(id: &str, step: usize) -> String {
    format!("{LESSON}{id}/{}", step + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_keep_their_meaning() {
        for (fragment, target) in [
            ("", Target::Nothing),
            ("#request=7", Target::Request("7")),
            ("#v1=abc", Target::Permalink("abc")),
            ("#example=poem", Target::Example("poem", None)),
            ("#example=poem/51", Target::Example("poem", Some(50))),
            ("#lesson=masks", Target::Lesson("masks", None)),
            (&lesson_fragment("masks", 2), Target::Lesson("masks", Some(2))),
            ("#lesson=masks/0", Target::Unknown),
            ("#v2=abc", Target::Unknown),
        ] {
            assert_eq!(Target::of(fragment), target);
        }
        let views = ["", "?view=present", "?course=7&view=embed", "?preview=embed", "?view=other"].map(View::of);
        assert_eq!(views, [View::Full, View::Present, View::Embed, View::Full, View::Full]);
    }
}
