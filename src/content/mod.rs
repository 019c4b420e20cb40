//! Rules that compare a file's bytes before and after a change, and find content that was lost or broken.
//!
//! They know nothing of how the change was made, so they hold for tools, shell commands and other vendors' agents alike.
//! Each returns the rest of a sentence that starts with the file's path.

mod encoding;
mod lines;
mod placeholder;
mod syntax;

pub use self::encoding::{find_encoding_damage, is_reencoded};
pub use self::placeholder::find_placeholder;
pub use self::syntax::find_syntax_error;

/// Larger files are generated, and no model rewrites them by hand.
pub const MAX_CHECKED_BYTES: usize = 16 << 20;

fn is_binary(bytes: &[u8]) -> bool {
    memchr::memchr(0, bytes).is_some()
}

/// In lower case, and empty where `path` has none.
fn get_extension(path: &str) -> String {
    crate::card::split(path).1.rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase()
}
