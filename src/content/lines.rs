//! Classifies the lines of a file in any language as code, comments and stubs, by their look alone.

use crate::output::pattern;

pub struct Line<'a> {
    /// Without its indentation.
    pub text: &'a str,
    pub indent: usize,
    pub precedes_blank: bool,
    pub kind: LineKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LineKind {
    Code,
    Comment,
    /// A body that does nothing, such as `pass` or a docstring, or an aside in brackets.
    Stub,
    /// `...` in place of a body or of a list's items.
    Ellipsis,
}

/// Blank lines are left out, so that they align nothing in a diff. In prose, `#` starts a heading and no comment.
pub fn parse_lines(text: &str, is_prose: bool) -> Vec<Line<'_>> {
    let mut lines: Vec<Line> = Vec::new();
    for raw_line in text.lines() {
        let text = raw_line.trim();
        if !text.is_empty() {
            let indent = raw_line.len() - raw_line.trim_start().len();
            lines.push(Line { text, indent, precedes_blank: false, kind: classify_line(text, is_prose) });
        } else if let Some(previous) = lines.last_mut() {
            previous.precedes_blank = true;
        }
    }
    lines
}

fn classify_line(text: &str, is_prose: bool) -> LineKind {
    let is_ellipsis = || {
        pattern!(r"^[ -/:-@\[-`{-~]*(\.\.\.|…)[ -/:-@\[-`{-~]*$|^(\.\.\.|…) +[#(/]|[:{] ?(\.\.\.|…) ?(\}[;,]?|#.*)?$")
            .is_match(text)
    };
    if (text.contains("...") || text.contains('…')) && is_ellipsis() {
        LineKind::Ellipsis
    } else if text.starts_with("<!--") || !is_prose && is_comment(text) {
        LineKind::Comment
    } else if is_stub(text) {
        LineKind::Stub
    } else {
        LineKind::Code
    }
}

fn is_comment(text: &str) -> bool {
    const COMMENT_STARTS: [&str; 8] = ["//", "/*", "{/*", "(* ", "; ", ";;", "% ", "{#"];
    const DIRECTIVES: [&str; 10] = ["[", "!", "include", "define", "if", "el", "end", "pragma", "undef", "import"];
    let is_css_or_flag = text.ends_with(['{', ';', ',', '\\']) && !text.starts_with("# ") || text.contains('=');
    let is_hash_comment = |rest: &str| {
        rest.starts_with(' ') || !is_css_or_flag && !DIRECTIVES.iter().any(|directive| rest.starts_with(directive))
    };
    let is_dash_comment = |rest: &str| rest.starts_with(' ') || rest.contains(' ') && !is_css_or_flag;
    COMMENT_STARTS.iter().any(|start| text.starts_with(start))
        || text.strip_prefix('#').is_some_and(is_hash_comment)
        || text.strip_prefix("--").is_some_and(is_dash_comment)
}

fn is_stub(text: &str) -> bool {
    const STUBS: [&str; 4] = ["pass", "raise NotImplementedError", "todo!()", "unimplemented!()"];
    let is_docstring = text.len() > 6 && text.starts_with("\"\"\"") && text.ends_with("\"\"\"");
    let unstyled = text.trim_matches(['*', '_', '>', ' ']);
    let is_bracketed = unstyled.starts_with(['[', '(', '（']) && unstyled.ends_with([']', ')', '）']);
    let is_aside =
        is_bracketed && !unstyled.contains([',', '"', '\'', '=']) && (unstyled.contains(' ') || !unstyled.is_ascii());
    let is_empty_body = text.contains("{ /*") && text.contains("*/ }");
    is_docstring || is_aside || is_empty_body || STUBS.iter().any(|stub| text.split("  #").next() == Some(stub))
}

impl Line<'_> {
    /// The part of the line that is addressed to a reader: a comment, a string that fills the line, or a sentence.
    pub fn get_remark(&self) -> Option<&str> {
        let trailing_comment =
            [" // ", " # ", " /* ", " -- "].iter().find_map(|start| Some(self.text.split_once(start)?.1));
        let string =
            || pattern!(r#"^(?:"[^"]*": ?)?"(.*?)(?:\\n)?",?$"#).captures(self.text)?.get(1).map(|text| text.as_str());
        let is_sentence = !self.text.contains(['=', ';', '{']) && (self.text.contains(' ') || !self.text.is_ascii());
        match self.kind {
            LineKind::Comment => Some(self.text),
            _ => trailing_comment
                .or_else(|| self.text.starts_with('"').then(string)?)
                .or(is_sentence.then_some(self.text)),
        }
    }
}
