//! System messages, arranged so that a template shows every word of them.
//!
//! Templates differ: some take a system message anywhere, many read only a first one and drop or refuse the others, and
//! some take none. Many also write a system prompt of their own when they get none, and the model was trained with it.

use railmask_protocol::{Message, Role};

use super::PROBE;

/// Where a template shows a system message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SystemRole {
    Nowhere,
    FirstOnly,
    Anywhere,
}

impl SystemRole {
    /// `render` gives the prompt for some messages, or nothing if the template refuses them.
    pub fn probe(render: impl Fn(&[(Role, &str)]) -> String) -> Self {
        use Role::{Assistant, System, User};
        let marked = ["a", "b", "c"].map(|letter| format!("{PROBE}_{letter}"));
        let [a, b, c] = marked.each_ref().map(|text| (System, text.as_str()));
        let spread = render(&[a, (User, "?"), (Assistant, "!"), b, (User, "?"), c]);
        let adjacent = render(&[a, b, (User, "?")]);
        if marked.iter().all(|text| spread.contains(text))
            && [a, b].iter().all(|(_, text)| adjacent.contains(text))
            && render(&[(User, "?"), b, (User, "?")]).contains(b.1)
        {
            Self::Anywhere
        } else if render(&[a, (User, "?")]).contains(a.1) {
            Self::FirstOnly
        } else {
            Self::Nowhere
        }
    }
}

/// What a template writes in place of a system message.
pub(super) enum DefaultPrompt {
    /// Nothing that a system message would displace.
    None,
    Text(String),
    /// Something that cannot be given back to it as a system message.
    Opaque,
}

impl DefaultPrompt {
    /// Compares the prompts that `render` gives with a system message and without one.
    pub fn probe(render: impl Fn(&[(Role, &str)]) -> String) -> Self {
        let (without, with) = (render(&[(Role::User, "?")]), render(&[(Role::System, PROBE), (Role::User, "?")]));
        let Some((before, after)) = with.split_once(PROBE) else { return Self::Opaque };
        let mut kept = before.chars().chain(after.chars());
        if without.chars().all(|char| kept.any(|other| other == char)) {
            return Self::None;
        }
        let text = without.strip_prefix(before.trim_end()).and_then(|rest| rest.strip_suffix(after.trim_start()));
        text.map_or(Self::Opaque, |text| Self::Text(text.trim().to_owned()))
    }
}

/// Leaves no system message but a first one. Those before any tool's result are joined into it. Later ones become the
/// user's, where they stand: agents add one at every step, and a first message that changed would never be cached.
pub(super) fn join(messages: &mut Vec<Message>) {
    let reach = messages.iter().position(|message| message.role == Role::Tool).unwrap_or(messages.len());
    let (mut joined, mut others, mut follows_system) = (Vec::new(), Vec::<Message>::new(), false);
    for (index, mut message) in messages.drain(..).enumerate() {
        let is_joined = index < reach && message.role == Role::System;
        if message.role == Role::System && !is_joined {
            message.role = Role::User;
        }
        // Many templates insist that turns alternate, so two of the user's that a system message stood between become
        // one.
        match others.last_mut().filter(|last| follows_system && [last.role, message.role] == [Role::User; 2]) {
            _ if is_joined => joined.push(message),
            Some(last) => add_paragraph(&mut last.content, &message.content),
            None => others.push(message),
        }
        follows_system = is_joined;
    }
    *messages = others;
    if let Some(first) = joined.first() {
        let content = paragraphs(joined.iter().map(|message| message.content.as_str()));
        messages.insert(0, Message { content, ..first.clone() });
    }
}

/// Adds a paragraph to the last of the system messages that open the conversation, or makes one of it.
pub(super) fn append(messages: &mut Vec<Message>, text: &str) {
    match messages.iter_mut().take_while(|message| message.role == Role::System).last() {
        Some(system) => add_paragraph(&mut system.content, text),
        None => messages.insert(0, Message::new(Role::System, text)),
    }
}

/// Makes the system message that opens the conversation the start of what the user says first.
pub(super) fn fold_into_user(messages: &mut Vec<Message>) {
    match messages.as_mut_slice() {
        [system, user, ..] if (system.role, user.role) == (Role::System, Role::User) => {
            user.content = paragraphs([system.content.as_str(), &user.content]);
            messages.remove(0);
        }
        [system, ..] if system.role == Role::System => system.role = Role::User,
        _ => {}
    }
}

pub(super) fn add_paragraph(text: &mut String, more: &str) {
    text.extend([if text.is_empty() || more.is_empty() { "" } else { "\n\n" }, more]);
}

pub(super) fn paragraphs<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(texts.into_iter().filter(|text| !text.is_empty())).join("\n\n")
}
