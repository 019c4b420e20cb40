//! Tests that live inside source files: Rust's, which can be put back, and doc tests, which cannot.

use std::collections::HashSet;
use std::ops::Range;

use syn::spanned::Spanned;
use syn::{Attribute, Item, Meta};

/// The worker's file with the original tests, if that differs; and the runner of tests that could not be put back.
pub fn put_back(name: &str, before: &str, after: Option<&str>) -> (Option<String>, Option<&'static str>) {
    let now = after.unwrap_or_default();
    if name.ends_with(".py") {
        return (None, (python_examples(before) != python_examples(now)).then_some("doctest"));
    } else if !name.ends_with(".rs") {
        return (None, (vitest_block(before) != vitest_block(now)).then_some("vitest"));
    }
    let has_tests = |text: &str| text.contains("test") || text.contains("```");
    if !has_tests(before) && !has_tests(now) {
        return (None, None);
    }
    let (Some(old), Some(new)) = (RustTests::find(before), RustTests::find(now)) else { return (None, Some("cargo")) };

    let kept_examples: HashSet<_> = rust_examples(now).into_iter().collect();
    let is_stuck = old.nested != new.nested
        || after.is_none() && !old.top.is_empty()
        || rust_examples(before).iter().any(|line| !kept_examples.contains(line));
    let old_tests = old.top_items(before);
    let restored = (old_tests != new.top_items(now)).then(|| {
        let mut code = now.to_owned();
        for range in new.top.into_iter().rev() {
            code.replace_range(range, "");
        }
        format!("{}\n{}\n", code.trim_end(), old_tests.join("\n"))
    });
    (restored, is_stuck.then_some("cargo"))
}

#[derive(Default)]
struct RustTests {
    /// Items at the top of the file.
    top: Vec<Range<usize>>,
    /// The text of items inside other modules.
    nested: Vec<String>,
}

impl RustTests {
    fn find(text: &str) -> Option<Self> {
        let tests = syn::parse_str::<syn::File>(text).ok().map(|file| {
            let mut tests = Self::default();
            tests.collect(&file.items, text, true);
            tests
        });
        // Spans keep every parsed file alive until this is called.
        proc_macro2::extra::invalidate_current_thread_spans();
        tests
    }

    fn top_items<'t>(&self, text: &'t str) -> Vec<&'t str> {
        self.top.iter().map(|range| &text[range.clone()]).collect()
    }

    fn collect(&mut self, items: &[Item], text: &str, is_top: bool) {
        for item in items {
            match item {
                _ if is_test(item) && is_top => self.top.push(item.span().byte_range()),
                _ if is_test(item) => self.nested.push(text[item.span().byte_range()].to_owned()),
                Item::Mod(module) => module.content.iter().for_each(|(_, items)| self.collect(items, text, false)),
                _ => {}
            }
        }
    }
}

fn is_test(item: &Item) -> bool {
    let marks_a_test = |attribute: &Attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            condition == "test"
                || condition.starts_with("all(test,")
                || condition.starts_with("all(") && condition.ends_with(",test)")
        }
        meta => meta.path().segments.last().is_some_and(|last| last.ident.to_string().ends_with("test")),
    };
    let attributes = match item {
        Item::Mod(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        Item::Const(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        _ => return false,
    };
    attributes.iter().any(marks_a_test)
}

/// The lines of the code blocks in doc comments.
fn rust_examples(text: &str) -> Vec<&str> {
    let comments = text.lines().map(str::trim).filter_map(|line| line.strip_prefix("///").or(line.strip_prefix("//!")));
    let mut is_inside = false;
    let in_example = |line: &&str| {
        is_inside ^= line.starts_with("```");
        is_inside
    };
    comments.map(str::trim).filter(in_example).collect()
}

/// Each `>>>` line, and the lines of output that follow it.
fn python_examples(text: &str) -> Vec<&str> {
    let mut is_inside = false;
    let in_example = |line: &&str| {
        is_inside = line.starts_with(">>>") || is_inside && !line.is_empty() && !line.starts_with("\"\"\"");
        is_inside
    };
    text.lines().map(str::trim).filter(in_example).collect()
}

fn vitest_block(text: &str) -> Vec<&str> {
    text.lines().skip_while(|line| !line.contains("import.meta.vitest")).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TESTS: &str = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn t() { assert_eq!(super::f(), \"}函\"); }\n}";

    #[test]
    fn the_original_tests_go_back_beside_the_new_code() {
        let after = format!("// 函\nfn f() {{ new }}\n{}\nfn g() {{}}\n", TESTS.replace("assert_eq", "let _ = vec"));
        let restored = put_back("lib.rs", &format!("fn f() {{ old }}\n{TESTS}\n"), Some(&after));
        assert_eq!(restored, (Some(format!("// 函\nfn f() {{ new }}\n\nfn g() {{}}\n{TESTS}\n")), None));
    }

    #[test]
    fn untouched_tests_need_nothing() {
        assert_eq!(
            put_back("lib.rs", &format!("fn f() {{}}\n{TESTS}"), Some(&format!("fn f() {{ 1 }}\n{TESTS}"))),
            (None, None)
        );
    }

    #[test]
    fn changed_doc_tests_cannot_be_put_back() {
        let rust = |value| format!("/// ```\n/// assert_eq!(f(), {value});\n/// ```\nfn f() {{}}");
        assert_eq!(put_back("lib.rs", &rust(1), Some(&rust(2))), (None, Some("cargo")));
        assert_eq!(put_back("a.py", ">>> f()\n1\n", Some(">>> f()\n2\n")), (None, Some("doctest")));
    }

    const SOURCES: [&str; 2] = [
        "//! 函\nfn f() {}\n/// A test.\n#[test]\nfn t() { f() }\nfn g() {}\n",
        "\u{feff}fn f() {}\r\n#[cfg(test)]\r\nuse a::b;\r\nmod m { #[test] fn u() {} } // 函",
    ];

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn what_was_put_back_has_the_original_tests(after in crate::fuzz::mangled(&SOURCES)) {
            if let (Some(restored), _) = put_back("lib.rs", TESTS, Some(&after)) {
                prop_assert_eq!(RustTests::find(&restored).unwrap().top_items(&restored), [TESTS]);
            }
        }
    }
}
