//! Finds the line on which each value of a YAML document starts.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Parser};

/// The line of one value, and those of the values inside it.
///
/// An entry of a map is on the line of its key. An alias has no children here, whatever it brings in.
#[derive(Default)]
pub(super) struct LineTree {
    /// Counted from 1. It is 0 for an empty document.
    pub(super) line: usize,
    /// The values inside it, by a map's key or by a list's index in decimal.
    children: HashMap<String, LineTree>,
}

/// A parser event, reduced to what gives the document its shape.
enum Shape {
    Scalar(String),
    MapStart,
    ListStart,
    End,
}

impl Shape {
    fn of(event: Event<'_>) -> Option<Shape> {
        match event {
            Event::Scalar { value, .. } => Some(Shape::Scalar(value.into())),
            Event::Alias { .. } => Some(Shape::Scalar(String::new())),
            Event::MappingStart { .. } => Some(Shape::MapStart),
            Event::SequenceStart { .. } => Some(Shape::ListStart),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => Some(Shape::End),
            _ => None,
        }
    }
}

impl LineTree {
    /// Finds the lines of all values in `text`. This recurses, so `text` must be valid YAML whose depth has been
    /// checked.
    pub(super) fn parse(text: &str) -> LineTree {
        let events = Parser::new_from_str(text).map_while(Result::ok);
        let mut shapes = events.filter_map(|(event, span)| Some((Shape::of(event)?, span.start.line())));
        match shapes.next() {
            Some((shape, line)) => LineTree::read(&shape, line, &mut shapes),
            None => LineTree::default(),
        }
    }

    pub(super) fn at_key(&self, key: &str) -> Option<&LineTree> {
        self.children.get(key)
    }

    pub(super) fn at_index(&self, index: usize) -> Option<&LineTree> {
        self.children.get(&index.to_string())
    }

    /// Reads the value that begins with `start`, taking its contents from `rest`.
    fn read(start: &Shape, line: usize, rest: &mut dyn Iterator<Item = (Shape, usize)>) -> LineTree {
        let mut children = HashMap::new();
        if matches!(start, Shape::Scalar(_)) {
            return LineTree { line, children };
        }
        while let Some((child, child_line)) = rest.next() {
            match (start, child) {
                (_, Shape::End) => break,
                (Shape::MapStart, Shape::Scalar(key)) => {
                    if let Some((value, _)) = rest.next() {
                        children.insert(key, LineTree::read(&value, child_line, rest));
                    }
                }
                (_, item) => {
                    let index = children.len();
                    children.insert(index.to_string(), LineTree::read(&item, child_line, rest));
                }
            }
        }
        LineTree { line, children }
    }
}
