//! Each stated limit on input, tried far past it under a cap on memory and processor time.

use std::fs::File;

use serde_json::json;

use crate::support::*;

const HUGE: u64 = 8 << 30;

/// `command` is a shell command, in which `piecework` has 400 MiB and 20 seconds.
fn capped(world: &World, command: &str) -> Ran {
    let script = format!("piecework() {{ (ulimit -d 409600; ulimit -t 20; exec \"$PROGRAM\" \"$@\"); }}; {command}");
    let mut shell = world.shell(&script);
    // A thread's stack counts, and the pool has a thread for each core.
    shell.env("PROGRAM", env!("CARGO_BIN_EXE_piecework")).env("RAYON_NUM_THREADS", "2");
    shell.output().unwrap().into()
}

/// A file that takes no room on the disk.
fn put_huge(world: &World, path: &str, start: &str) {
    world.put(path, start);
    File::options().write(true).open(world.project.join(path)).unwrap().set_len(HUGE).unwrap();
}

#[test]
fn a_file_that_people_write_is_refused_before_anything_is_spent() {
    let world = World::new(&[]);
    for name in ["task.md", "card.json", "rows.csv"] {
        put_huge(&world, &format!("../{name}"), "{");
    }
    world.put("../template.json", r#"{"goal": "Do {a}"}"#);
    world.put("../51.json", json!(vec![json!({"goal": "Do it"}); 51]).to_string());
    world.put("../many.jsonl", "{\"goal\": \"Do it\"}\n".repeat(100_001));
    let refusals = [
        ("piecework run ../task.md", "1 MiB"),
        ("piecework run ../card.json", "1 MiB"),
        ("yes | piecework run -", "1 MiB"),
        ("piecework run ../51.json", "50"),
        ("piecework batch ../card.json", "64 MiB"),
        ("piecework batch ../many.jsonl", "100"),
        ("piecework batch ../template.json --each ../rows.csv", "4096 MiB"),
        ("(printf {; head -c 500M /dev/zero) | piecework audit -", "not in a format"),
        ("piecework mem add \"$(seq -s ' ' 2000)\"", "4"),
    ];
    for (command, limit) in refusals {
        capped(&world, command).exits(2).says(limit);
    }
    put_huge(&world, ".piecework/config.toml", "");
    capped(&world, "piecework run task").exits(2).says("1 MiB");
    put_huge(&world, "../data/config.toml", "[team]");
    capped(&world, "piecework run task").exits(2).says("1 MiB");
    assert!(world.server.requests().is_empty());
}

#[test]
fn a_table_is_refused_before_a_model_is_called() {
    let world = World::new(&[]);
    for name in ["a.csv", "b.json", "c.xlsx", "d.sqlite"] {
        put_huge(&world, name, "");
    }
    let row = (0..1001).map(|column| format!("c{column}")).collect::<Vec<_>>().join(",");
    world.put("wide.csv", format!("{row}\n{row}\n").replacen('c', "h", 1001));
    for (file, limit) in
        [("a.csv", "4"), ("b.json", "256"), ("c.xlsx", "256"), ("d.sqlite", "4"), ("wide.csv", "columns")]
    {
        world.put("../card.json", json!({"goal": "How many?", "kind": "data", "files": [file]}).to_string());
        let ran = capped(&world, "piecework run ../card.json").says(file).says(limit);
        assert!([2, 3, 5].contains(&ran.code), "{}{}", ran.stdout, ran.stderr);
    }
    assert!(world.server.requests().is_empty());
}

#[test]
fn huge_files_in_a_project_stop_no_job() {
    let world = World::calc(&[]);
    for name in ["data.bin", "AGENTS.md", ".gitignore", ".env", ".piecework/watch.md", ".piecework/memory/note.md"] {
        put_huge(&world, name, "x\n");
    }
    let looks = [call("read", json!({"path": "data.bin"})), call("grep", json!({"pattern": "add"}))];
    world.server.play(looks.into_iter().chain([bash("yes"), fix(), say("Done.")]));
    capped(&world, &format!("piecework run Fix --check '{CHECK}' --json")).graded("proven");
    assert_has(&world.told(1), "16 MiB");
    assert_has(&world.told(3), "256 MiB");
}

#[test]
fn an_endless_message_from_a_lead_is_not_kept() {
    let world = World::new(&[]);
    capped(&world, "head -c 1G /dev/zero | piecework hook claude").exits(0);
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    capped(&world, &format!("(head -c 500M /dev/zero; echo; echo '{ping}') | piecework mcp"))
        .exits(0)
        .says(r#""result":{}"#);
}
