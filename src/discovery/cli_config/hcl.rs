//! Parses the syntax of Terraform's CLI configuration, which is HCL 1 or its JSON.
//!
//! HCL 2 parsers refuse it, since a key may be quoted, as in `dev_overrides`. No error quotes the text, which holds
//! tokens.

use serde_json::Value as Json;

const MAX_DEPTH: usize = 32;

/// A value. A block `a "b" { … }` is the same as `a = { b = { … } }`.
#[derive(Debug, PartialEq)]
pub(crate) enum Node {
    /// A string, or the text of a number or a boolean.
    Text(String),
    List(Vec<Node>),
    /// A key may be repeated.
    Object(Vec<(String, Node)>),
}

impl Node {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Node::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the entries of an object, or those of each object in a list, which is how JSON repeats a block.
    pub(crate) fn entries(&self) -> Vec<(&str, &Node)> {
        match self {
            Node::Text(_) => Vec::new(),
            Node::List(items) => items.iter().flat_map(Node::entries).collect(),
            Node::Object(entries) => entries.iter().map(|(key, value)| (key.as_str(), value)).collect(),
        }
    }

    /// Returns every value that has this key.
    pub(crate) fn all(&self, key: &str) -> Vec<&Node> {
        self.entries().into_iter().filter(|(name, _)| *name == key).map(|(_, value)| value).collect()
    }

    fn from_json(json: Json) -> Node {
        match json {
            Json::String(text) => Node::Text(text),
            Json::Array(items) => Node::List(items.into_iter().map(Node::from_json).collect()),
            Json::Object(map) => {
                Node::Object(map.into_iter().map(|(key, item)| (key, Node::from_json(item))).collect())
            }
            Json::Null => Node::List(Vec::new()),
            other => Node::Text(other.to_string()),
        }
    }
}

/// Parses a whole file. The error has the line, and says what was expected there.
pub(super) fn parse(text: &str) -> Result<Node, String> {
    if text.trim_start().starts_with('{') {
        let json =
            serde_json::from_str(text).map_err(|error| format!("line {}: it is not valid JSON", error.line()))?;
        return Ok(Node::from_json(json));
    }
    let mut parser = Parser { rest: text };
    parser.entries(0).map_err(|expected| {
        let line = text[..text.len() - parser.rest.len()].matches('\n').count() + 1;
        format!("line {line}: expected {expected}")
    })
}

/// The result of a step of the parser. Its error names what was expected, such as `a comma or ]`.
type Parsed<T> = Result<T, &'static str>;

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    /// Reads entries up to a closing brace, or at depth 0 up to the end of the file.
    fn entries(&mut self, depth: usize) -> Parsed<Node> {
        let mut entries = Vec::new();
        loop {
            self.skip_blanks()?;
            let is_at_end = if depth == 0 { self.rest.is_empty() } else { self.accept('}')? };
            if is_at_end {
                return Ok(Node::Object(entries));
            }
            entries.push(self.entry(depth)?);
            self.accept(',')?;
        }
    }

    /// Reads `key = value` or a block. Each label of a block becomes one more level of object.
    fn entry(&mut self, depth: usize) -> Parsed<(String, Node)> {
        check_depth(depth)?;
        let key = self.text()?;
        if self.accept('=')? || self.rest.starts_with('{') {
            return Ok((key, self.value(depth + 1)?));
        }
        Ok((key, Node::Object(vec![self.entry(depth + 1)?])))
    }

    fn value(&mut self, depth: usize) -> Parsed<Node> {
        check_depth(depth)?;
        if self.accept('{')? {
            return self.entries(depth);
        }
        if !self.accept('[')? {
            return self.text().map(Node::Text);
        }
        let mut items = Vec::new();
        while !self.accept(']')? {
            items.push(self.value(depth + 1)?);
            if !self.accept(',')? && !self.rest.starts_with(']') {
                return Err("a comma or ]");
            }
        }
        Ok(Node::List(items))
    }

    /// Reads a quoted string or a bare word.
    fn text(&mut self) -> Parsed<String> {
        self.skip_blanks()?;
        if self.rest.starts_with('"') {
            // Its escapes are those of JSON, apart from some rare ones.
            let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
            let Some(Ok(string)) = strings.next() else { return Err("a string on one line, with valid escapes") };
            self.rest = &self.rest[strings.byte_offset()..];
            return Ok(string);
        }
        let length = self.rest.find(|char: char| !char.is_alphanumeric() && !"_-.".contains(char));
        let (word, rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        self.rest = rest;
        if word.is_empty() { Err("a name, a value or the end of a block") } else { Ok(word.into()) }
    }

    /// Reads a symbol if it comes next, and returns whether it did.
    fn accept(&mut self, symbol: char) -> Parsed<bool> {
        self.skip_blanks()?;
        let Some(rest) = self.rest.strip_prefix(symbol) else { return Ok(false) };
        self.rest = rest;
        Ok(true)
    }

    fn skip_blanks(&mut self) -> Parsed<()> {
        self.rest = crate::discovery::lock::skip_blanks(self.rest).ok_or("the end of a comment")?;
        Ok(())
    }
}

fn check_depth(depth: usize) -> Parsed<()> {
    if depth > MAX_DEPTH { Err("at most 32 levels of nesting") } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_syntaxes_mean_the_same() {
        let native = "# a\na \"b.c\" { // b\n \"d/e\" = \"x\\\"y\", f = [\"g\", /* c */ true,] }\nh = { }";
        let json = r#"{"a": {"b.c": {"d/e": "x\"y", "f": ["g", true]}}, "h": {}}"#;
        assert_eq!(parse(native).unwrap(), parse(json).unwrap());
    }

    #[test]
    fn an_error_has_the_line_and_none_of_the_text() {
        assert_eq!(
            parse("a {\n token = \"hunter2\n}").unwrap_err(),
            "line 2: expected a string on one line, with valid escapes"
        );
        for deep in ["a {", "a ", "a = [["] {
            assert!(parse(&deep.repeat(100_000)).is_err());
        }
    }

    proptest! {
        #[test]
        fn any_string_comes_back(key in ".*", value in "(?s).*") {
            let text = format!("block {} {{ name = {} }}", Json::from(&*key), Json::from(&*value));
            let root = parse(&text).unwrap();
            prop_assert_eq!(root.all("block")[0].all(&key)[0].all("name")[0].text(), Some(&*value));
        }

        #[test]
        fn no_text_panics(text in r#"([{}\[\]=,"\\#/* \n]|a|é|1){0,40}"#) {
            let _ = parse(&text);
        }
    }
}
