//! A disk that fills up at any moment of a command. The project and piecework's own files share it.

use super::*;

/// Copies everything from `$REAL` to the small disk, leaves `$ROOM` KiB free, runs the command, and copies it all back.
const ON_A_SMALL_DISK: &str = r#"
    cp -a "$REAL/project" "$REAL/data" .
    head -c $(($(df -k --output=avail . | tail -1) - ROOM))K /dev/zero > ballast
    (cd project; exec "$@") || code=$?
    rm -r "$REAL/project" "$REAL/data"; cp -a project data "$REAL"
    exit ${code-0}"#;

fn with_room_for(world: &World, kibibytes: u64, arguments: &[&str]) -> Ran {
    let real = tempfile::tempdir().unwrap();
    let mut command = world.program("bwrap");
    command.env("REAL", real.path()).env("ROOM", kibibytes.to_string());
    command.args(["--dev-bind", "/", "/", "--bind"]).arg(&world.top).arg(real.path());
    command.args(["--size", "32000000", "--tmpfs"]).arg(&world.top).arg("--chdir").arg(&world.top);
    command.args(["sh", "-ec", ON_A_SMALL_DISK, "sh", env!("CARGO_BIN_EXE_piecework")]);
    command.args(arguments).output().unwrap().into()
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let mut random = random();
    let mut failures = 0;
    for round in 0..rounds() {
        let project = Project::new();
        let world = &project.world;
        world.configure("sandbox = 'landlock'");
        let ran = match round % 3 {
            0 => with_room_for(world, random.u64(..900), &RUN),
            1 => {
                world.piecework(&RUN).exits(0);
                world.piecework(&["undo", "last"]).exits(0);
                with_room_for(world, random.u64(..120), &["apply", "last"])
            }
            _ => {
                world.piecework(&RUN).exits(0);
                with_room_for(world, random.u64(..120), &["undo", "last"])
            }
        };
        if ran.code != 0 {
            failures += 1;
            ran.exits(5).says("disk");
        }
        if !project.settle().is_null() {
            project.finish_and_undo();
        }
    }
    assert!(failures > 0, "the disk was never full");
}
