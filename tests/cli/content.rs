//! Content that a change loses or breaks: placeholders, encodings and the syntax of data files.

use serde_json::json;

use crate::support::*;

const PLACEHOLDER: &str = "\n\n# ... rest of the code unchanged ...\n";

/// calc.py has twenty more functions, which no test calls.
fn create_world() -> (World, String) {
    let untested: String =
        (0..20).map(|index| format!("\n\ndef scale_{index}(value):\n    return value * {index}\n")).collect();
    (World::calc(&[("calc.py", &format!("{BUGGY}{untested}"))]), format!("{FIXED}{untested}"))
}

#[test]
fn a_tool_refuses_a_placeholder() {
    let (world, expected) = create_world();
    let edit_away = edit("calc.py", &expected[FIXED.len()..], "\n\n# (the helpers)\n");
    world
        .checked([write("calc.py", &format!("{FIXED}{PLACEHOLDER}")), edit_away, fix(), say("Done.")])
        .graded("proven");
    assert_has(&world.told(1), "Nothing was written, because calc.py loses 41 lines to the placeholder `# ... rest");
    assert_has(&world.told(2), "the placeholder `# (the helpers)`");
    assert_eq!(world.read("calc.py"), expected);
}

#[test]
fn a_whole_file_with_a_placeholder_is_asked_for_again() {
    let (world, expected) = create_world();
    world.configure("[models.'lab:plain']\ntools = false\n[team]\nworkers = ['lab:plain']");
    let replies =
        [format!("{FIXED}{PLACEHOLDER}"), expected.clone()].map(|text| say(&format!("calc.py\n```python\n{text}```")));
    assert_eq!(world.checked(replies).graded("proven").workers().len(), 1);
    assert_has(&world.told(1), "to the placeholder");
    assert_eq!(world.read("calc.py"), expected);
}

#[test]
fn a_placeholder_from_a_command_gets_one_correction_and_then_fails_the_gate() {
    let overwrite = || bash(&format!("cat > calc.py <<'END'\n{FIXED}{PLACEHOLDER}END"));
    let (world, expected) = create_world();
    let ran = world.run(&["--check", CHECK, "--retries", "0"], [overwrite(), say("Done."), say("Done.")]).is("failed");
    assert_eq!(
        (&ran.json["attempts"][0]["gates"][1]["gate"], &ran.json["applied"]),
        (&json!("content"), &json!(false))
    );

    let restore = Turn::Later(Box::new(|request| {
        let original_path = request.last().split_once(" is in ").unwrap().1.lines().next().unwrap();
        bash(&format!("sed 's/a - b/a + b/' {original_path} > calc.py"))
    }));
    assert_eq!(world.checked([overwrite(), say("Done."), restore, say("Done.")]).graded("proven").workers().len(), 1);
    assert_eq!(world.read("calc.py"), expected);
}

#[test]
fn a_deliberate_deletion_is_applied() {
    let (world, _) = create_world();
    let text = format!("{FIXED}\n\n# The scale helpers were removed in 2.0.\n");
    world.checked([write("calc.py", &text), say("Done.")]).graded("proven");
    assert_eq!(world.read("calc.py"), text);
}

#[test]
fn utf_8_does_not_get_into_a_file_of_another_encoding() {
    let encode =
        |status: &str| encoding_rs::GBK.encode(&format!("// 订单状态\nstatus = \"{status}\";\n")).0.into_owned();
    let world = World::new(&[]);
    world.put("order.c", encode("pending"));
    let turns = [
        edit("order.c", "pending", "已付款"),
        write("order.c", "// order\nstatus = \"paid\";\n"),
        bash("LC_ALL=C sed -i 's/pending/已付款/' order.c"),
        say("Done."),
        bash("LC_ALL=C sed -i \"s/已付款/$(printf 已付款 | iconv -f utf-8 -t gbk)/\" order.c"),
        say("Done."),
    ];
    world.run(&[], turns).is("done");
    [1, 2, 4].into_iter().for_each(|index| assert_has(&world.told(index), "is not UTF-8"));
    assert_eq!(std::fs::read(world.project.join("order.c")).unwrap(), encode("已付款"));
}

#[test]
fn a_file_is_converted_to_utf_8_only_where_the_task_says_so() {
    let world = World::new(&[]);
    world.put("a.txt", b"\xe9tat\n");
    let convert = || bash("echo état > a.txt");
    world.run(&["--retries", "0"], [convert(), say("Done."), say("Done.")]).is("failed").says("converted to UTF-8");
    world.card(json!({"goal": "Convert a.txt to UTF-8", "kind": "code"}), [convert(), say("Done.")]).is("done");
    assert_eq!(world.read("a.txt"), "état\n");
}

#[test]
fn a_data_file_that_no_check_reads_must_still_parse() {
    let world = World::calc(&[("settings.json", "{\"a\": 1, \"b\": 2}\n")]);
    let turns = || [fix(), edit("settings.json", "\"b\": 2", ""), say("Done.")];
    let ran = world.run(&["--check", CHECK, "--retries", "0"], turns().into_iter().chain([say("Done.")]));
    ran.is("failed").says("settings.json is not valid JSON");
    world.checked(turns().into_iter().chain([edit("settings.json", ", ", ""), say("Done.")])).graded("proven");
    assert_eq!(world.read("settings.json"), "{\"a\": 1}\n");
}

#[test]
fn an_edit_that_misses_by_an_invisible_character_names_it() {
    let world = World::new(&[("a.txt", "The total price:\u{a0}1 euro\n")]);
    world.run(&[], [edit("a.txt", "price: 1", "price: 2"), say("I cannot.")]).is("done");
    assert_has(&world.told(1), "The file has U+00A0 (no-break space) there.");
}
