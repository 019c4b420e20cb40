//! Reads the JSON that agents write.

use serde::de::DeserializeOwned;

const ESCAPE_BYTES: usize = r"\u0000".len();

/// JavaScript cuts text between the halves of an emoji and escapes the half that is left, which `serde_json` refuses.
pub fn read_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_str(&String::from_utf8_lossy(&without_halves(json))))
}

fn without_halves(json: &[u8]) -> Vec<u8> {
    let mut mended = json.to_vec();
    let mut at = 0;
    while at < json.len() {
        at += match (escape_at(json, at), escape_at(json, at + ESCAPE_BYTES)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE_BYTES,
            (Some(0xD800..=0xDFFF), _) => {
                mended[at..at + ESCAPE_BYTES].copy_from_slice(br"\ufffd");
                ESCAPE_BYTES
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

fn escape_at(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn any_javascript_string_is_read(units in prop::collection::vec(prop_oneof![0xD7FF..0xE001u16, any::<u16>()], 0..8)) {
            let escaped: String = units.iter().map(|unit| format!(r"\u{unit:04x}")).collect();
            let text: String = read_json(format!(r#""\\ud800函{escaped}""#).as_bytes()).unwrap();
            prop_assert_eq!(text, format!(r"\ud800函{}", String::from_utf16_lossy(&units)));
        }

        #[test]
        fn mending_leaves_good_json_alone(text in crate::fuzz::mangled(&[r#"{"a": "\ud83d\ude00 \\ \u00e9"}"#])) {
            let mended = without_halves(text.as_bytes());
            if serde_json::from_str::<serde_json::Value>(&text).is_ok() {
                prop_assert_eq!(mended, text.as_bytes());
            }
        }
    }
}
