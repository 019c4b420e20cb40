//! Relative paths, and what their names say of them.

/// Joins two relative paths and resolves `.` and `..` by name. `None` when the result leaves the root.
pub fn join(dir: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in dir.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

/// The folder and the name of a relative path.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Whether a path is a test or a test's data, by the conventions of the common runners.
pub fn is_test_file(path: &str) -> bool {
    const DIRS: [&str; 7] = ["test", "tests", "__tests__", "__snapshots__", "__mocks__", "__fixtures__", "testdata"];
    const EXPECTATIONS: [&str; 5] = ["expected", "golden", "fixtures", "cases", "testcases"];
    let (dir, name) = split(path);
    let mut words = path.split(|c: char| !c.is_alphabetic());
    let is_expectation = !is_code(name) && words.any(|word| EXPECTATIONS.contains(&word));
    is_named_like_a_test(name) || is_expectation || dir.split('/').any(|part| DIRS.contains(&&*part.to_lowercase()))
}

pub fn is_named_like_a_test(name: &str) -> bool {
    let Some((stem, extension)) = name.rsplit_once('.') else { return false };
    let has_the_name = ["test", "tests"].contains(&stem)
        || ["test_", "test-"].iter().any(|start| stem.starts_with(start))
        || ["_test", "_tests", "-test", ".test", ".spec", "_spec", "Test"].iter().any(|end| stem.ends_with(end));
    has_the_name && is_code(name) || ["snap", "bats"].contains(&extension)
}

pub fn is_code(name: &str) -> bool {
    const EXTENSIONS: [&str; 16] =
        ["py", "go", "rs", "js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "rb", "sh", "java", "c", "cpp", "php"];
    name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
}
