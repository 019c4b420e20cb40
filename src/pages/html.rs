//! HTML as Markdown.

use std::collections::HashMap;

use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};

use crate::error::{Error, Result};
use crate::output::pattern;

/// Converting recurses as deep as the elements are nested.
const STACK_BYTES: usize = 256 << 20;
const DEEPEST: usize = 2000;
/// For a count of tags, which also takes in those that close themselves or stand in scripts.
const MOST_OPEN_TAGS: usize = 10_000;
const NOT_CONTENT: [&str; 10] =
    ["script", "style", "noscript", "template", "svg", "iframe", "nav", "img", "button", "select"];

pub async fn markdown(html: String) -> Result<String> {
    let (done, converted) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || done.send(convert(&html)))?;
    converted.await.ok().flatten().ok_or_else(|| Error::usage("The page cannot be read as HTML. Use another."))
}

fn convert(html: &str) -> Option<String> {
    if looks_too_deep(html) {
        return None;
    }
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST),
        // One wide cell would be paid for in every row.
        pad_table_cells: false,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(NOT_CONTENT.to_vec()).build();
    converter.convert(spell_out_marks(html)).ok()
}

/// The converter has its own limit, but only after parsing, which takes time that grows with the square of the depth.
fn looks_too_deep(html: &str) -> bool {
    let needs_no_end = pattern!(r"^(p|li|t[dhr]|d[dt]|option|br|hr|img|input|meta|link|source|wbr|col|area|path)$");
    let mut open: HashMap<String, usize> = HashMap::new();
    let mut depth = 0;
    for tag in pattern!(r"<(/?)([a-zA-Z][\w-]*)").captures_iter(html) {
        let name = tag[2].to_lowercase();
        if needs_no_end.is_match(&name) {
            continue;
        }
        let of_its_name = open.entry(name).or_default();
        if tag[1].is_empty() {
            *of_its_name += 1;
            depth += 1;
        } else if *of_its_name > 0 {
            *of_its_name -= 1;
            depth -= 1;
        }
        if depth >= MOST_OPEN_TAGS {
            return true;
        }
    }
    false
}

/// Markdown would lose what these marks mean: 10³ would be 103, and an old price the present one.
fn spell_out_marks(html: &str) -> String {
    let words = |tag: &regex::Captures| match (tag[2].eq_ignore_ascii_case("sup"), &tag[1]) {
        (true, "") => "^",
        (true, _) => "",
        (false, "") => "(struck out: ",
        (false, _) => ")",
    };
    pattern!(r"(?i)<(/?)(sup|del|s|strike)(\s[^>]*)?>").replace_all(html, words).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    const PAGE: &str = "<h1>水壶</h1><p>Now <del class='old'>$9</del> $7, 10<sup>3</sup> sold<ul><li><a href='/w'>Buy</a></ul>\
                        <table><tr><td colspan='2'>1<td>2</table><ol start='3'><li><pre><code>x</code></pre></ol>";

    #[test]
    fn end_tags_that_close_nothing_do_not_hide_a_page_s_depth() {
        assert!(looks_too_deep(&"<div></b>".repeat(MOST_OPEN_TAGS)));
        assert_eq!(convert(&"<div><!--</div>-->".repeat(DEEPEST + 1)), None);
    }

    #[test]
    fn a_wide_cell_does_not_widen_the_other_rows() {
        let table = format!("<table><tr><th>{}{}</table>", "x".repeat(1000), "<tr><td>1".repeat(1000));
        assert!(convert(&table).unwrap().len() < table.len());
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn whatever_follows_a_paragraph_it_is_kept(rest in mangled(&[PAGE])) {
            let text = convert(&format!("<p>10<sup>3</sup> <s>old</s></p>{rest}")).unwrap();
            prop_assert!(text.starts_with("10^3 (struck out: old)"), "{text}");
        }
    }
}
