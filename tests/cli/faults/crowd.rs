//! Two jobs and a person, who all change one file at once.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::*;
use crate::support::batch::Shop;

const START: &str = "first: old\n\n\n\nsecond: old\n\n\n\nThe person's:\n";

/// Whether the line went into the file that still has that name, as an editor would make sure.
fn add_line(path: &Path, line: &str) -> bool {
    let mut file = std::fs::OpenOptions::new().append(true).open(path).unwrap();
    file.write_all(line.as_bytes()).unwrap();
    file.metadata().unwrap().ino() == path.metadata().unwrap().ino()
}

#[test]
fn nobody_s_edit_is_lost() {
    let mut random = random();
    for _ in 0..rounds() {
        let shop = Shop::here(&[("shared", START)]);
        let mut jobs = ["first", "second"].map(|name| {
            let goal = format!("sed -i 's/{name}: old/{name}: new/' shared");
            let check = format!("grep '{name}: new' shared");
            shop.command(&["run", &goal, "--check", &check, "--json"]).spawn().unwrap()
        });
        let mut saved = Vec::new();
        let mut type_until_the_end = |child: &mut std::process::Child| {
            let longest_pause = 1 << random.u8(2..10);
            while child.try_wait().unwrap().is_none() {
                let line = format!("line {}\n", random.u64(..));
                if add_line(&shop.project.join("shared"), &line) {
                    saved.push(line);
                }
                std::thread::sleep(Duration::from_millis(random.u64(1..longest_pause)));
            }
        };
        jobs.iter_mut().for_each(&mut type_until_the_end);

        for job in jobs.map(finish).iter().filter(|job| job.json["applied"] != true) {
            assert_eq!(job.json["status"], "needs_user", "{}{}", job.stdout, job.stderr);
            // Forced, it writes at once, so that the person gets in its way.
            let mut apply = shop.command(&["apply", job.id(), "--force"]).spawn().unwrap();
            type_until_the_end(&mut apply);
            if finish(apply).code != 0 {
                shop.piecework(&["apply", job.id()]).exits(0);
            }
        }
        assert!(in_order(&shop).iter().all(|receipt| receipt["applied"] == true));
        let text = shop.read("shared");
        assert!(text.starts_with(&START.replace("old", "new")), "{text}");
        assert_eq!(saved.iter().find(|line| !text.contains(*line)), None);
        assert_eq!(contents(&shop.project).len(), 1);
    }
}
