//! Condenses what git prints.

use std::borrow::Cow;

const PROGRESS: [&str; 9] = [
    "Enumerating objects",
    "Counting objects",
    "Compressing objects",
    "Writing objects",
    "Receiving objects",
    "Unpacking objects",
    "Resolving deltas",
    "Delta compression",
    "Total ",
];

/// The lines to keep, if `text` is git's.
pub fn condense(text: &str) -> Option<Vec<Cow<'_, str>>> {
    if commit(text).is_some() || text.starts_with("diff --git ") {
        Some(history(text))
    } else if text.starts_with("On branch ") || text.starts_with("HEAD detached ") || text.contains(" objects: 100%") {
        Some(report(text))
    } else {
        None
    }
}

/// The hash in the first line of a commit, and what follows it.
fn commit(line: &str) -> Option<(&str, &str)> {
    let (hash, rest) = line.strip_prefix("commit ")?.split_at_checked(40)?;
    hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some((hash, rest))
}

/// `git log`, `git show` and `git diff`. No line of a message or of a change is lost.
fn history(text: &str) -> Vec<Cow<'_, str>> {
    let mut kept = Vec::<Cow<str>>::new();
    let mut is_in_header = false;
    for line in text.lines().filter(|line| !line.is_empty() && *line != "    ") {
        if line.starts_with("diff --git ") {
            is_in_header = true;
        } else if line.starts_with("@@") || commit(line).is_some() {
            is_in_header = false;
        }

        if let Some((hash, rest)) = commit(line) {
            kept.push([&hash[..10], rest].concat().into());
        } else if let Some(detail) = author_or_date(line)
            && let Some(head) = kept.last_mut()
        {
            head.to_mut().extend([", ", detail.trim()]);
        } else if !(is_in_header && ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start))) {
            kept.push(line.into());
        }
    }
    kept
}

fn author_or_date(line: &str) -> Option<&str> {
    match line.strip_prefix("Author: ") {
        Some(author) => author.split(" <").next(),
        None => line.strip_prefix("Date: "),
    }
}

/// `git status`, and the commands that talk to a remote.
fn report(text: &str) -> Vec<Cow<'_, str>> {
    let is_noise = |line: &str| {
        let bare = line.trim_start_matches("remote: ").trim();
        bare.is_empty() || bare.starts_with("(use \"git ") || PROGRESS.iter().any(|start| bare.starts_with(start))
    };
    text.lines().filter(|line| !is_noise(line)).map(|line| line.replacen(":   ", ": ", 1).into()).collect()
}
