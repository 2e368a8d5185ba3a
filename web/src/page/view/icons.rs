//! The icons, each one stroked path.

use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Icon {
    Play,
    Pause,
    Step,
    Stop,
    Previous,
    Next,
    Close,
    Plus,
    Minus,
    Dice,
    Theme,
    Link,
    Save,
    Open,
    Gallery,
    Lessons,
    Present,
    Undo,
    Redo,
}

pub fn icon(icon: Icon) -> AnyView {
    let outline = match icon {
        Icon::Play => "M5 3l8 5-8 5z",
        Icon::Pause => "M5.5 3v10M10.5 3v10",
        Icon::Step => "M3.5 3.5l6 4.5-6 4.5zM12.5 3v10",
        Icon::Stop => "M4 4h8v8H4z",
        Icon::Previous => "M10 3L5 8l5 5",
        Icon::Next => "M6 3l5 5-5 5",
        Icon::Close => "M4 4l8 8M12 4l-8 8",
        Icon::Plus => "M8 3v10M3 8h10",
        Icon::Minus => "M3 8h10",
        Icon::Dice => "M2.5 2.5h11v11h-11zM5.5 5.5h.01M8 8h.01M10.5 10.5h.01",
        Icon::Theme => "M8 2a6 6 0 100 12A6 6 0 008 2v12M8 5l3-2M8 8l5-3M8 11l6-3.5",
        Icon::Link => "M7 9a3 3 0 004 0l2-2a2.8 2.8 0 00-4-4l-.7.7M9 7a3 3 0 00-4 0L3 9a2.8 2.8 0 004 4l.7-.7",
        Icon::Save => "M8 2v8M5 7l3 3 3-3M3 13.5h10",
        Icon::Open => "M2 3.5h4L7.5 5H14v7.5H2z",
        Icon::Gallery => "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
        Icon::Lessons => "M8 4.5C6.5 3.2 4.5 3 2 3v9c2.5 0 4.5.2 6 1.5 1.5-1.3 3.5-1.5 6-1.5V3c-2.5 0-4.5.2-6 1.5v9",
        Icon::Undo => "M5.5 3L2.5 6l3 3M2.5 6H10a3.5 3.5 0 010 7H7",
        Icon::Redo => "M10.5 3l3 3-3 3M13.5 6H6a3.5 3.5 0 000 7h3",
        Icon::Present => "M2 3h12v8H2zM8 11v3M5.5 14h5",
    };
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=outline /></svg> }.into_any()
}
