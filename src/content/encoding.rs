//! Finds a change that mixes encodings in a file, or destroys characters that are not UTF-8.

use std::collections::HashSet;

use encoding_rs::Encoding;

use super::is_binary;

const REPLACEMENT_CHARACTER: &[u8] = "\u{fffd}".as_bytes();

pub fn find_encoding_damage(before: &[u8], after: &[u8]) -> Option<String> {
    if let Some((encoding, _)) = Encoding::for_bom(before).filter(|(encoding, _)| *encoding != encoding_rs::UTF_8) {
        let is_intact = Encoding::for_bom(after).is_some_and(|(kept, _)| kept == encoding) && !encoding.decode(after).2;
        let is_plain_utf8 = !is_binary(after) && str::from_utf8(after).is_ok();
        return (!is_intact && !is_plain_utf8)
            .then(|| format!("is {}, and no longer decodes as that", encoding.name()));
    }
    if before.is_empty() || is_binary(before) || is_binary(after) {
        return None;
    }
    if str::from_utf8(before).is_ok() {
        let has_lost_utf8 = !before.is_ascii() && split_runs(after).any(is_utf8_text) && str::from_utf8(after).is_err();
        return has_lost_utf8.then(|| "is UTF-8, and the change puts bytes of another encoding into it".to_owned());
    }

    let count_replacements = |bytes| memchr::memmem::find_iter(bytes, REPLACEMENT_CHARACTER).count();
    if count_replacements(after) > count_replacements(before) {
        return Some("is not UTF-8, and the change replaces some of its characters with U+FFFD".to_owned());
    }
    let old_runs = HashSet::<_>::from_iter(split_runs(before));
    let is_mostly_utf8 = old_runs.iter().filter(|run| is_utf8_text(run)).count() * 2 > old_runs.len();
    let added_run = split_runs(after).find(|run| !old_runs.contains(run) && is_utf8_text(run))?;
    (!is_mostly_utf8 && str::from_utf8(after).is_err()).then(|| {
        let text = crate::output::clip(&String::from_utf8_lossy(added_run), 20);
        format!("is not UTF-8, and the change puts the UTF-8 text `{text}` into it; convert that with a command such as iconv")
    })
}

/// Whether a text file in another encoding has become UTF-8, or has had its characters dropped or replaced by `?`.
///
/// That is right only where it was the task.
pub fn is_reencoded(before: &[u8], after: &[u8]) -> bool {
    let is_text = !is_binary(before) || Encoding::for_bom(before).is_some();
    if !is_text || str::from_utf8(before).is_ok() || str::from_utf8(after).is_err() {
        return false;
    }
    let strip_line =
        |line: &[u8]| Vec::from_iter(line.iter().copied().filter(|byte| byte.is_ascii_graphic() && *byte != b'?'));
    let old_lines = HashSet::<_>::from_iter(before.split(|byte| *byte == b'\n'));
    let stripped_lines =
        HashSet::<_>::from_iter(old_lines.iter().filter(|line| !line.is_ascii()).map(|line| strip_line(line)));
    let is_stripped = |line: &[u8]| !old_lines.contains(line) && stripped_lines.contains(&strip_line(line));
    !after.is_ascii() || after.split(|byte| *byte == b'\n').any(is_stripped)
}

/// The maximal runs of bytes that are not ASCII.
fn split_runs(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(u8::is_ascii).filter(|run| !run.is_empty())
}

/// Short GBK text is often valid UTF-8 by chance, but then decodes to a mixture of scripts or to rare characters.
fn is_utf8_text(run: &[u8]) -> bool {
    const SCRIPTS: [std::ops::RangeInclusive<char>; 4] =
        ['\u{370}'..='\u{3ff}', '\u{400}'..='\u{45f}', '\u{5d0}'..='\u{5ea}', '\u{621}'..='\u{64a}'];
    let Ok(text) = str::from_utf8(run) else { return false };
    let is_latin =
        |character: char| ('\u{a0}'..='\u{17f}').contains(&character) || ('\u{218}'..='\u{21b}').contains(&character);
    // A word in one of these scripts has more than one letter.
    text.chars().all(|character| character >= '\u{800}' || is_latin(character))
        || run.len() > 2
            && SCRIPTS
                .iter()
                .any(|script| text.chars().all(|character| character >= '\u{800}' || script.contains(&character)))
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    #[test]
    fn only_text_in_the_file_s_own_encoding_may_be_added() {
        for (encoding, old_text, new_text) in [
            (GBK, "订单", "状态"),
            (GBK, "订单", "为"),
            (GBK, "订单", "已付款"),
            (WINDOWS_1252, "état", "payé"),
            (WINDOWS_1251, "заказ", "оплачен"),
        ] {
            let before = [&*encoding.encode(old_text).0, b"\n"].concat();
            let append = |bytes: &[u8]| find_encoding_damage(&before, &[&before, bytes].concat());
            assert_eq!([append(b"paid"), append(&encoding.encode(new_text).0)], [None, None], "{new_text}");
            assert!(append(new_text.as_bytes()).unwrap().contains("UTF-8 text"), "{new_text}");

            let lossy = String::from_utf8_lossy(&before);
            assert!(find_encoding_damage(&before, lossy.as_bytes()).unwrap().contains("U+FFFD"));
            assert!(
                is_reencoded(&before, old_text.as_bytes())
                    && is_reencoded(&before, lossy.replace(|character: char| !character.is_ascii(), "?").as_bytes())
            );
            assert!(!is_reencoded(&before, b"rewritten\n"));
        }
    }

    #[test]
    fn utf_16_and_utf_8_must_still_decode() {
        assert!(find_encoding_damage(b"\xff\xfea\0", b"\xff\xfea\0b").unwrap().contains("UTF-16LE"));
        assert_eq!(find_encoding_damage(b"\xff\xfea\0", b"\xff\xfea\0b\0"), None);
        assert!(find_encoding_damage("é\n".as_bytes(), b"\xc3\xa9\n\xe9").unwrap().contains("another encoding"));
    }
}
