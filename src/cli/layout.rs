//! Fits text to a terminal. With no `room`, as in a pipe, nothing is broken or cut.

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::output::plain;

const NARROWEST_NAME: usize = 8;
const GAP: &str = "  ";

pub fn width_of(term: &Term) -> Option<usize> {
    term.size_checked().map(|(_, columns)| columns.into())
}

/// Prose that starts in `column`, with every further line starting there too.
pub fn wrap(prose: &str, column: usize, room: Option<usize>) -> String {
    let prose = prose.trim_end();
    let next_line = format!("\n{:column$}", "");
    let Some(width) = room.and_then(|room| room.checked_sub(column)).filter(|width| *width >= 20) else {
        return prose.replace('\n', &next_line);
    };
    let options = Options::new(width)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::wrap(prose, options).join(&next_line)
}

/// A path or a command in backticks stays whole, so that it can be copied. Chinese has no spaces, and breaks anywhere.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let is_wide = |c: char| measure_text_width(c.encode_utf8(&mut [0; 4])) > 1;
    let mut words = Vec::new();
    let mut start = 0;
    let mut is_quoted = false;
    for (previous, (place, c)) in line.chars().zip(line.char_indices().skip(1)) {
        is_quoted ^= previous == '`';
        if !is_quoted && (previous == ' ' && c != ' ' || is_wide(previous) && is_wide(c) && c.is_alphanumeric()) {
            words.push(Word::from(&line[start..place]));
            start = place;
        }
    }
    words.push(Word::from(&line[start..]));
    Box::new(words.into_iter())
}

/// The first row is the header. The first `names` columns stand left, and give way where room is short.
pub fn table(names: usize, rows: &[Vec<String>], room: Option<usize>) -> String {
    let on_one_line = |text: &String| plain(text).replace(['\n', '\t'], " ");
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(on_one_line).collect()).collect();
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or_default();
    let mut widths: Vec<_> = (0..rows[0].len()).map(widest).collect();
    let gaps = GAP.len() * (widths.len() - 1);
    while room.is_some_and(|room| widths.iter().sum::<usize>() + gaps > room)
        && let Some(width) = widths[..names].iter_mut().max().filter(|width| **width > NARROWEST_NAME)
    {
        *width -= 1;
    }

    let mut lines = Vec::new();
    for row in &rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (text, &width))| {
            let side = if column < names { Alignment::Left } else { Alignment::Right };
            pad_str(&cut(text, width), width, side, None).into_owned()
        });
        lines.push(cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned());
    }
    lines[0] = style(&lines[0]).dim().to_string();
    lines.join("\n")
}

/// Of a path, the end says most.
fn cut(text: &str, width: usize) -> String {
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    if text.starts_with('/') {
        reversed(&truncate_str(&reversed(text), width, "…"))
    } else {
        truncate_str(text, width, "…").into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_breaks_between_words_and_chinese_characters_but_not_in_a_command() {
        let prose = "Read it, then run `piecework resume last`. 价格现在来自每一个款式，而不是商品。";
        let lines = ["Read it, then run", "`piecework resume last`.", "价格现在来自每一个款", "式，而不是商品。"];
        assert_eq!(wrap(prose, 2, Some(23)), lines.join("\n  "));
        assert_eq!(wrap(prose, 2, None), prose);
    }

    #[test]
    fn a_table_gives_up_the_start_of_a_path_and_the_end_of_a_name() {
        let rows = [["Project", "Model", "Cost"], ["/home/me/商店/shop", "a-long-model-name", "$1"]];
        let table = table(2, &rows.map(|row| row.map(str::to_owned).to_vec()), Some(30));
        assert_eq!(table.lines().last(), Some("…/商店/shop  a-long-mod…    $1"));
    }
}
