//! Finds the code blocks in a model's reply.

#[derive(Debug, PartialEq)]
pub struct Block<'a> {
    /// Where a path may stand: on the fence's own line, then on the line above.
    pub labels: [&'a str; 2],
    pub text: String,
}

impl Block<'_> {
    /// What follows the opening fence, which is mostly a language.
    pub fn tag(&self) -> String {
        self.labels[0].trim().to_lowercase()
    }
}

/// Only closed blocks count: an open one is a file that was cut off.
pub fn blocks(reply: &str) -> Vec<Block<'_>> {
    let ticks = |line: &str| line.len() - line.trim_start_matches('`').len();
    let mut blocks = Vec::new();
    let mut lines = reply.lines();
    let mut above = "";
    while let Some(line) = lines.next() {
        let fence = ticks(line);
        if fence < 3 {
            if !line.trim().is_empty() {
                above = line;
            }
            continue;
        }
        let mut text = String::new();
        let mut depth = 1;
        for inner in lines.by_ref() {
            // A Markdown file's own blocks, in a fence that is no longer than theirs.
            if ticks(inner) >= fence {
                depth += if inner.trim_end().len() == ticks(inner) { -1 } else { 1 };
            }
            if depth == 0 {
                break;
            }
            text.extend([inner, "\n"]);
        }
        if depth == 0 {
            blocks.push(Block { labels: [line.trim_start_matches('`'), std::mem::take(&mut above)], text });
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_block_that_is_cut_off_is_not_a_file() {
        let found = blocks("a.py\n\n```python\nx = 1\n```\nb.py\n```python\ny =");
        assert_eq!(found, [Block { labels: ["python", "a.py"], text: "x = 1\n".into() }]);
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_block_holds_only_lines_of_the_reply(reply in crate::fuzz::mangled(&["a.py\n```py\nx = '函'\n```\n````md\n```\ny\n```\n````\n"])) {
            let lines: String = reply.lines().flat_map(|line| [line, "\n"]).collect();
            prop_assert!(blocks(&reply).iter().all(|block| lines.contains(&block.text)));
        }

        #[test]
        fn whatever_we_fence_comes_back(text in "((`{0,5}[a-z函 ]{0,6})\n){0,6}end\n") {
            let reply = format!("f.md\n{}\nDone.", crate::prompt::fence("md", &text));
            prop_assert_eq!(blocks(&reply), [Block { labels: ["md", "f.md"], text }]);
        }
    }
}
