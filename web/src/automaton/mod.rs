//! The engine's graph as an SVG picture.
//!
//! The picture carries its own colours, so that the exported file stands alone; the page's style sheet overrides them
//! by class for its themes. Labels come from the user's constraint and are escaped here.

mod layout;

use std::fmt::Write;

use layout::{Edge, Layout, Point, Route, Slot};
use railmask_engine::{Graph, GraphEdge};
use serde::{Deserialize, Serialize};

const INK: &str = "#1c2130";
const LINE: &str = "#7d8598";
const ACCENT: &str = "#3d4fd6";
/// Labels are set in a 12 px monospaced font.
const CHARACTER_WIDTH: f32 = 7.3;
const LABEL_HEIGHT: f32 = 18.0;
const NODE_HEIGHT: f32 = 28.0;
/// How far a loop reaches out from its node.
const LOOP_WIDTH: f32 = 26.0;
const LONGEST_LABEL: usize = 32;

/// A drawn automaton.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    /// A whole SVG document.
    pub svg: String,
    /// Its width and height.
    pub size: (f32, f32),
    /// The centre of the current state and its loops.
    pub current: (f32, f32),
    /// Whether states were left out.
    pub truncated: bool,
}

/// Lays out and draws a graph.
pub fn draw(graph: &Graph) -> Picture {
    let known = graph.edges.iter().filter(|edge| edge.from.max(edge.to) < graph.nodes.len());
    let (loops, moves): (Vec<_>, Vec<_>) = known.partition(|edge| edge.from == edge.to);
    let loops_of = |node| loops.iter().copied().filter(move |edge| edge.from == node);
    let node_width = |node: usize| text_width(&graph.nodes[node].label).max(8.0) + 20.0;
    // Labels are wide and the tab is tall, so the layout is turned to run from top to bottom.
    let beside = |node| loops_of(node).map(|edge| LOOP_WIDTH + text_width(&edge.label) + 6.0).fold(0.0, f32::max);
    let sizes = (0..graph.nodes.len()).map(|node| {
        let y = NODE_HEIGHT.max(LABEL_HEIGHT * loops_of(node).count() as f32);
        Point { x: node_width(node) + 2.0 * beside(node), y }.transposed()
    });
    let edges = moves.iter().map(|edge| Edge {
        from: edge.from,
        to: edge.to,
        label: Point { x: text_width(&edge.label) + 10.0, y: LABEL_HEIGHT }.transposed(),
    });
    let Layout { mut slots, routes, size } = layout::lay_out(&sizes.collect::<Vec<_>>(), &edges.collect::<Vec<_>>());
    slots.iter_mut().for_each(|slot| (slot.centre, slot.size) = (slot.centre.transposed(), slot.size.transposed()));
    let size = size.transposed();

    let mut canvas = Canvas::new(size);
    for (node, slot) in slots.iter_mut().enumerate().take(graph.nodes.len()) {
        slot.size = Point { x: node_width(node), y: NODE_HEIGHT };
        canvas.loops(slot, &loops_of(node).collect::<Vec<_>>());
    }
    for (edge, route) in moves.iter().zip(&routes) {
        canvas.line(&curve(route, &routes, &slots), edge.taken);
        canvas.label(slots[route.label].centre, edge);
    }
    for (node, slot) in graph.nodes.iter().zip(&slots) {
        canvas.node(slot, &node.label, node.accepting, node.current);
    }
    let with_loops = |node: usize| Point { x: slots[node].centre.x + beside(node) / 2.0, ..slots[node].centre };
    let current = graph.nodes.iter().position(|node| node.current).map_or(Point::default(), with_loops);
    Picture {
        svg: canvas.0 + "</svg>",
        size: (size.x, size.y),
        current: (current.x, current.y),
        truncated: graph.truncated,
    }
}

/// Where across `slot` the line to its `neighbour` meets it. The lines on one side of a node each have a point of their
/// own, so that an arrow's head belongs to one of them.
fn port(slot: usize, neighbour: usize, routes: &[Route], slots: &[Slot]) -> f32 {
    const SPACING: f32 = 12.0;
    let Slot { centre, size, .. } = slots[slot];
    let is_below = |other: usize| slots[other].centre.y > centre.y;
    let ends =
        routes.iter().flat_map(|Route { slots: way, .. }| [(way[0], way[1]), (way[way.len() - 1], way[way.len() - 2])]);
    let others =
        ends.filter(|&(end, other)| end == slot && other != neighbour && is_below(other) == is_below(neighbour));
    let (left, count) = others.fold((0.0, 0.0), |(left, count), (_, other)| {
        (left + f32::from(slots[other].centre.x < slots[neighbour].centre.x), count + 1.0)
    });
    centre.x + (left - count / 2.0) * SPACING.min((size.x - SPACING).max(0.0) / f32::max(count, 1.0))
}

/// Straight through each slot, and a smooth bend between them.
fn curve(route: &Route, routes: &[Route], slots: &[Slot]) -> String {
    let mut path = String::new();
    for pair in route.slots.windows(2) {
        let (a, b) = (slots[pair[0]], slots[pair[1]]);
        let direction = (b.centre.y - a.centre.y).signum();
        let (y1, y2) = (a.centre.y + direction * a.size.y / 2.0, b.centre.y - direction * b.size.y / 2.0);
        let (x1, x2, middle) =
            (port(pair[0], pair[1], routes, slots), port(pair[1], pair[0], routes, slots), f32::midpoint(y1, y2));
        let start = if path.is_empty() { 'M' } else { 'L' };
        let _ = write!(path, "{start}{x1:.0} {y1:.0}C{x1:.0} {middle:.0} {x2:.0} {middle:.0} {x2:.0} {y2:.0}");
    }
    path
}

fn text_width(label: &str) -> f32 {
    let cells = |character| if character >= '\u{2e80}' { 2.0 } else { 1.0 };
    label.chars().take(LONGEST_LABEL + 1).map(cells).sum::<f32>() * CHARACTER_WIDTH
}

fn escaped(text: impl Iterator<Item = char>) -> String {
    text.fold(String::new(), |mut xml, character| {
        match character {
            '&' => xml.push_str("&amp;"),
            '<' => xml.push_str("&lt;"),
            '>' => xml.push_str("&gt;"),
            ' ' => xml.push('\u{a0}'),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => xml.extend(character.escape_default()),
            _ => xml.push(character),
        }
        xml
    })
}

struct Canvas(String);

impl Canvas {
    fn new(Point { x, y }: Point) -> Self {
        let arrow = |id, fill| {
            format!(
                r#"<marker id="{id}" class="{id}" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto" fill="{fill}"><path d="M0 0L8 4L0 8z"/></marker>"#
            )
        };
        Self(format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{x:.0}" height="{y:.0}" viewBox="0 0 {x:.0} {y:.0}" font-family="monospace" font-size="12" text-anchor="middle"><defs>{}{}</defs><rect class="paper" width="100%" height="100%" fill="white"/>"#,
            arrow("arrow", LINE),
            arrow("arrow-taken", ACCENT),
        ))
    }

    fn line(&mut self, path: &str, taken: bool) {
        let (class, stroke, width, arrow) =
            if taken { ("move taken", ACCENT, 2.5, "arrow-taken") } else { ("move", LINE, 1.0, "arrow") };
        let _ = write!(
            self.0,
            r#"<path class="{class}" d="{path}" fill="none" stroke="{stroke}" stroke-width="{width}" marker-end="url(#{arrow})"/>"#
        );
    }

    fn loops(&mut self, node: &Slot, loops: &[&GraphEdge]) {
        let (x, y) = (node.centre.x + node.size.x / 2.0, node.centre.y);
        if !loops.is_empty() {
            let reach = LOOP_WIDTH * 1.2;
            self.line(
                &format!("M{:.0} {:.0}c{reach:.0} -14 {reach:.0} 26 0 12", x - 1.0, y - 6.0),
                loops.iter().any(|edge| edge.taken),
            );
        }
        for (row, edge) in loops.iter().enumerate() {
            let down = LABEL_HEIGHT * (row as f32 - (loops.len() - 1) as f32 / 2.0);
            self.label(Point { x: x + LOOP_WIDTH + 3.0 + text_width(&edge.label) / 2.0, y: y + down }, edge);
        }
    }

    fn label(&mut self, centre: Point, edge: &GraphEdge) {
        if !edge.label.is_empty() {
            let size = Point { x: text_width(&edge.label) + 6.0, y: LABEL_HEIGHT };
            self.rectangle(centre, size, r#"class="paper" fill="white""#);
            self.text(centre, &edge.label, if edge.taken { ("taken", ACCENT) } else { ("", INK) });
        }
    }

    fn node(&mut self, &Slot { centre, size, .. }: &Slot, label: &str, accepting: bool, current: bool) {
        let (class, fill, stroke) = if current { ("current", ACCENT, ACCENT) } else { ("", "white", LINE) };
        self.rectangle(
            centre,
            size,
            &format!(r#"class="state {class}" fill="{fill}" stroke="{stroke}" stroke-width="1.5""#),
        );
        let ink = if current { "white" } else { INK };
        if accepting {
            let inner = Point { x: size.x - 7.0, y: size.y - 7.0 };
            self.rectangle(centre, inner, &format!(r#"class="ring {class}" fill="none" stroke="{ink}""#));
        }
        self.text(centre, label, (class, ink));
    }

    fn rectangle(&mut self, centre: Point, Point { x: width, y: height }: Point, paint: &str) {
        let (x, y, radius) = (centre.x - width / 2.0, centre.y - height / 2.0, height / 2.0);
        let _ = write!(
            self.0,
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height}" rx="{radius}" {paint}/>"#
        );
    }

    fn text(&mut self, Point { x, y }: Point, label: &str, (class, fill): (&str, &str)) {
        let mut shown = escaped(label.chars().take(LONGEST_LABEL));
        if label.chars().count() > LONGEST_LABEL {
            let _ = write!(shown, "…<title>{}</title>", escaped(label.chars()));
        }
        let _ = write!(self.0, r#"<text class="{class}" x="{x:.0}" y="{:.0}" fill="{fill}">{shown}</text>"#, y + 4.0);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn opposite_edges_share_no_end_point() {
        let node = json!({"label": "", "accepting": false, "current": false});
        let edge = |from: u8| json!({"from": from, "to": 1 - from, "label": "a", "taken": false});
        let graph = json!({"nodes": [node, node], "edges": [edge(0), edge(1)], "truncated": false});
        let svg = draw(&serde_json::from_value(graph).unwrap()).svg;
        let ends = svg.split(r#"class="move" d="M"#).skip(1).flat_map(|rest| {
            let numbers = Vec::from_iter(rest.split('"').next().unwrap().split([' ', 'C', 'L']));
            [numbers[..2].join(" "), numbers[numbers.len() - 2..].join(" ")]
        });
        assert_eq!(std::collections::BTreeSet::from_iter(ends).len(), 4);
    }

    #[test]
    fn a_label_stays_text() {
        let label = "</text><script>&\0";
        let graph = json!({
            "nodes": [{"label": label, "accepting": true, "current": true}],
            "edges": [{"from": 0, "to": 0, "label": label, "taken": true}],
            "truncated": false,
        });
        let svg = draw(&serde_json::from_value(graph).unwrap()).svg;
        assert_eq!(svg.matches(r"&lt;/text&gt;&lt;script&gt;&amp;\u{0}").count(), 2);
        assert!(!svg.contains("<script"));
    }
}
