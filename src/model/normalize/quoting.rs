//! Tells a marker that a reply uses from one that it quotes in code or in a string.

use std::ops::Range;

/// How far a quote's ends are looked for. The limit keeps a scan of one long line linear.
const MAX_INLINE_QUOTE_BYTES: usize = 300;

pub struct QuoteIndex<'a> {
    text: &'a str,
    /// The outermost code blocks that are closed, in order. Reasoning often leaves one open.
    code_blocks: Vec<Range<usize>>,
}

impl<'a> QuoteIndex<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut code_blocks: Vec<Range<usize>> = Vec::new();
        // The offset and the length of each fence that is not closed yet.
        let mut open_fences: Vec<(usize, usize)> = Vec::new();
        let mut offset = 0;
        for line in text.split_inclusive('\n') {
            let label = line.trim().trim_start_matches('`');
            let fence_length = line.trim().len() - label.len();
            if fence_length >= open_fences.last().map_or(3, |(_, length)| *length) {
                match open_fences.pop_if(|_| label.is_empty()) {
                    Some((start, _)) => {
                        code_blocks.truncate(code_blocks.partition_point(|block| block.start < start));
                        code_blocks.push(start..offset);
                    }
                    None => open_fences.push((offset, fence_length)),
                }
            }
            offset += line.len();
        }
        Self { text, code_blocks }
    }

    /// Whether `offset` is in a code block, in inline code, or directly after a quotation mark.
    pub fn is_quoted(&self, offset: usize) -> bool {
        let index = self.code_blocks.partition_point(|block| block.end <= offset);
        let end = self.text.floor_char_boundary(offset + MAX_INLINE_QUOTE_BYTES);
        let before = self.get_line_before(offset);
        let after = self.text[offset..end].split('\n').next().unwrap_or_default();
        let has_open_backtick = |side: &str| side.replace("```", "").matches('`').count() % 2 == 1;
        let is_opening_quote =
            |quote: char| before.ends_with(quote) && before.matches(quote).count() % 2 == 1 && after.contains(quote);
        self.code_blocks.get(index).is_some_and(|block| block.start < offset)
            || has_open_backtick(before) && has_open_backtick(after)
            || ['"', '\''].into_iter().any(is_opening_quote)
    }

    /// Whether the line at `offset` is a Markdown block quote or indented code.
    pub fn is_set_off(&self, offset: usize) -> bool {
        ["> ", "    ", "\t"].iter().any(|prefix| self.get_line_before(offset).starts_with(prefix))
    }

    fn get_line_before(&self, offset: usize) -> &str {
        let start = self.text.ceil_char_boundary(offset.saturating_sub(MAX_INLINE_QUOTE_BYTES));
        self.text[start..offset].rsplit('\n').next().unwrap_or_default()
    }
}
