//! Paths made by hand.

use leptos::prelude::*;
use railmask_protocol::{Bytes, Header, Token, Trace};
use railmask_web::inspector::{Extend, Extension, Output, Scene};
use railmask_web::paths::{Branch, Link, Origin, by_hand};
use railmask_web::text::sentence;

use crate::app::App;
use crate::{engine, host};

/// Goes to the newest manual path, or to an empty one.
pub fn enter(app: App) {
    if app.branch(|branch| branch.origin != Origin::Manual) {
        let newest = app
            .paths
            .read()
            .tree()
            .iter()
            .filter(|(_, branch)| branch.origin == Origin::Manual)
            .map(|(_, branch)| branch.id)
            .max();
        app.select(newest.unwrap_or_default(), None);
    }
    app.mode.set(Origin::Manual);
}

/// Leaves the selected path at the selected step.
pub fn take_over(app: App) {
    extend(app, Extension::Text(Bytes::default()));
}

/// Takes a token of the vocabulary with this hash at the selected step.
pub fn pick(app: App, token: &Token, vocabulary: &str) {
    let loaded = app.vocabulary.get().info;
    extend(
        app,
        match loaded.end_tokens.first() {
            _ if vocabulary == loaded.vocabulary_hash => Extension::Token(token.id),
            Some(&end) if token.special && app.branch(|branch| branch.ends(token)) => Extension::Token(end),
            _ => Extension::Text(token.bytes.clone()),
        },
    );
}

/// Walks on from the selected step; from the start, if the output is whole there already.
pub fn walk(app: App) {
    if app.inspection.with(|_, inspection| inspection.position.complete) == Some(true) {
        app.step.set(Some(0));
    }
    extend(app, Extension::Walk(host::random_seed()));
}

/// Adds to the selected path at the selected step, in a new branch unless that is the end of a manual path.
pub fn extend(app: App, extension: Extension) {
    let Some(scene) = app.scene.get() else { return };
    let in_place = app.branch(|branch| branch.origin == Origin::Manual && app.cursor.get() == branch.trace.steps.len());
    rewrite(app, Extend(scene, extension), in_place);
}

/// Makes the selected manual path spell this text, whether the constraint allows it or not.
pub fn write(app: App, text: &[u8]) {
    let scene = Scene { rules: app.rules.get(), output: Output::default() };
    rewrite(app, Extend(scene, Extension::Text(Bytes(text.into()))), true);
}

/// Splits the selected manual path anew, if the vocabulary has changed under it.
pub fn retokenize(app: App) {
    let output = app.branch(|branch| (branch.origin == Origin::Manual).then(|| branch.output(usize::MAX)));
    if let Some(output) = output
        .filter(|output| !output.ids.is_empty() && output.vocabulary != app.vocabulary.read().info.vocabulary_hash)
    {
        write(app, &output.text.0);
    }
}

fn rewrite(app: App, question: Extend, in_place: bool) {
    let (at, composition) = (question.0.output.ids.len(), question.0.rules.composition.clone());
    // The branch is made first, so that keys typed before the answer is in go to the same one.
    if app.branch(|branch| branch.id == 0) {
        let id = app.paths.write().add(Origin::Manual, None, Trace::new(Header::default()));
        app.select(id, None);
    }
    let (source, document) = (app.selected.get(), app.document.get().id);
    engine::ask(&question, move |tokens| {
        let tokens = match tokens {
            _ if app.document.read().id != document => return,
            Ok(tokens) => tokens,
            Err(cause) => return app.fail(sentence(&cause)),
        };
        let header = Header {
            model: app.vocabulary.get().info,
            request: app.request(Clone::clone),
            composition,
            ..Header::default()
        };
        let trace = Trace { steps: tokens.into_iter().map(by_hand).collect(), ..Trace::new(header) };
        let mut paths = app.paths.write();
        let id = match paths.get_mut(source) {
            Some(Branch { origin: Origin::Manual, trace: old, .. }) if in_place => {
                *old = trace;
                source
            }
            Some(_) if at > 0 => paths.add(Origin::Manual, Some((source, Link::Fork(at))), trace),
            _ => paths.add(Origin::Manual, None, trace),
        };
        drop(paths);
        if app.selected.get() == source {
            app.select(id, None);
        }
    });
}
