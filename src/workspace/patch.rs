//! Trees and the changes between them. Contents live in the store, by hash.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A hash: hexadecimal in JSON, and raw bytes in an index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest(pub(super) blake3::Hash);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes))
    }

    pub(super) fn of_value(value: &impl Serialize) -> Self {
        Self::of(&postcard::to_stdvec(value).expect("our types serialise"))
    }

    pub fn hex(&self) -> String {
        self.0.to_hex().to_string()
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { self.hex().serialize(serializer) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
        } else {
            blake3::Hash::deserialize(deserializer).map(Self)
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub content: Digest,
    /// Permission bits; `None` for a symbolic link, whose content is its target.
    pub mode: Option<u32>,
}

impl Entry {
    pub(super) fn git_mode(self) -> &'static str {
        self.mode.map_or("120000", |mode| if mode & 0o100 == 0 { "100644" } else { "100755" })
    }
}

/// Paths are relative to the project's root.
pub type Tree = BTreeMap<String, Entry>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    pub changes: BTreeMap<String, Change>,
    /// Folders of the user's that were empty before, and so stay when the patch is undone.
    #[serde(default)]
    pub(super) spare_dirs: BTreeSet<String>,
}

impl Patch {
    pub(super) fn between(before: &Tree, after: &Tree) -> Self {
        let mut patch = Self::default();
        let mut old = before.iter().peekable();
        let mut new = after.iter().peekable();
        while let Some(path) = [old.peek(), new.peek()].into_iter().flatten().map(|(path, _)| *path).min() {
            let [before, after] =
                [&mut old, &mut new].map(|side| side.next_if(|next| next.0 == path).map(|next| *next.1));
            if before != after {
                patch.changes.insert(path.clone(), Change { before, after });
            }
        }
        patch
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub fn digest(&self) -> Digest {
        Digest::of_value(&self.changes)
    }

    /// Records a change, or forgets the path when nothing changes.
    pub fn set(&mut self, path: &str, before: Option<Entry>, after: Option<Entry>) {
        if before == after {
            self.changes.remove(path);
        } else {
            self.changes.insert(path.to_owned(), Change { before, after });
        }
    }

    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut patch = self.clone();
        patch.changes.retain(|path, _| keep(path));
        patch
    }

    pub fn only(&self, paths: &[String]) -> Self {
        let paths: BTreeSet<_> = paths.iter().map(String::as_str).collect();
        self.filtered(|path| paths.contains(path))
    }

    pub fn without(&self, paths: &[String]) -> Self {
        let paths: BTreeSet<_> = paths.iter().map(String::as_str).collect();
        self.filtered(|path| !paths.contains(path))
    }

    pub fn reversed(&self) -> Self {
        let mut patch = self.clone();
        patch.changes.values_mut().for_each(|change| std::mem::swap(&mut change.before, &mut change.after));
        patch
    }

    /// What this patch does beyond `floor`, which has the same base.
    pub fn since(&self, floor: &Self) -> Self {
        floor.reversed().then(self)
    }

    /// This patch, with the files of `top` as that has them. Both have the same base.
    pub fn under(mut self, top: &Self) -> Self {
        self.changes.extend(top.changes.clone());
        self.spare_dirs.extend(top.spare_dirs.iter().cloned());
        self
    }

    /// This patch and then `next`, as one.
    pub(super) fn then(mut self, next: &Self) -> Self {
        for (path, change) in &next.changes {
            self.set(path, self.changes.get(path).unwrap_or(change).before, change.after);
        }
        self
    }

    pub(super) fn applied_to(&self, base: &Tree) -> Tree {
        let mut tree = base.clone();
        for (path, change) in &self.changes {
            match change.after {
                Some(entry) => tree.insert(path.clone(), entry),
                None => tree.remove(path),
            };
        }
        tree
    }

    pub(super) fn contents(&self) -> impl Iterator<Item = Digest> {
        self.changes.values().flat_map(|change| [change.before, change.after]).flatten().map(|entry| entry.content)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn tree() -> impl Strategy<Value = Tree> {
        let entry = (0..3u8).prop_map(|byte| Entry { content: Digest::of(&[byte]), mode: Some(0o644) });
        prop::collection::btree_map("[a-c](/[a-b])?", entry, 0..8)
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_patch_leads_there_and_back(before in tree(), after in tree()) {
            let stored = serde_json::to_string(&Patch::between(&before, &after)).unwrap();
            let patch: Patch = serde_json::from_str(&stored).unwrap();
            prop_assert_eq!(&patch.applied_to(&before), &after);
            prop_assert_eq!(patch.reversed().applied_to(&after), before);
        }

        #[test]
        fn two_patches_in_a_row_are_one(a in tree(), b in tree(), c in tree()) {
            prop_assert_eq!(Patch::between(&a, &b).then(&Patch::between(&b, &c)), Patch::between(&a, &c));
        }
    }
}
