//! Which batch a command means, and what a batch does when nothing can go on.

use rustix::process::Signal;
use serde_json::json;

use crate::support::batch::*;
use crate::support::*;

#[test]
fn a_batch_is_never_run_twice_by_mistake() {
    let (shop, cards) = (Shop::here(&[]), files(2));
    shop.server.play([bash("touch f0"), say("Done."), Turn::Hang]);
    let batch = shop.start_batch(&cards, &["-j", "1"]);
    wait_until("the second card hangs", || shop.server.requests().len() == 3);
    shop.batch(&cards, &["--resume"]).exits(2).says("still running");
    signal(&batch, Signal::KILL);
    finish(batch);
    shop.batch(&cards, &[]).exits(2).says("`--restart` does every card again");
    shop.sh("cp ../cards.jsonl ../renamed.jsonl");
    shop.piecework(&["batch", "../renamed.jsonl", "--resume"]).exits(2).says("cards.jsonl");
    assert_eq!(shop.server.requests().len(), 3);
    shop.batch(&cards, &["--restart"]).exits(0);
    assert_eq!(shop.server.requests().len(), 7);
}

#[test]
fn a_row_is_known_by_its_content_and_each_table_has_a_batch_of_its_own() {
    let shop = Shop::here(&[]);
    let cards = [
        with(card("echo x >> {page}", "test -f {page}"), json!({"id": "write"})),
        with(card("cat {page} >> {page}.copy", "test -f {page}.copy"), json!({"needs": ["write"]})),
    ];
    shop.sh("printf 'page\\nb\\nc\\n' > ../one.csv; printf 'page\\nd\\n' > ../two.csv");
    shop.batch(&cards, &["--each", "../one.csv"]).exits(0);
    shop.batch(&cards, &["--each", "../two.csv"]).exits(0);
    shop.put("../one.csv", "page\na\nb\nc\n");
    let ran = shop.batch(&cards, &["--each", "../one.csv", "--resume"]).exits(0);
    assert_eq!((shop.sh("cat *"), &ran.json[2]["card"]), ("x\n".repeat(8), &json!("write-2")));
}

#[test]
fn a_new_card_gets_the_batch_s_flags_and_never_builds_on_work_that_was_undone() {
    let shop = Shop::here(&[("test_a.py", "")]);
    let mut cards = vec![with(card("touch a", "test -f a"), json!({"id": "a"}))];
    let ran = shop.batch(&cards, &["--may-change-tests"]).exits(0);
    shop.piecework(&["undo", ran.json[0]["id"].as_str().unwrap()]).exits(0);
    cards.extend([with(card("touch b", "test -f b"), json!({"needs": ["a"]})), card("rm test_a.py", "! ls test_*")]);
    assert_eq!(
        statuses(&shop.batch(&cards, &["--resume"]).says("It needs a, whose work")),
        ["done", "needs_user", "done"]
    );
    shop.piecework(&["batch", "../cards.jsonl", "--resume"]).says("Not in your folder until `piecework apply ID`");
}

#[test]
fn the_cards_that_are_held_up_share_one_line_of_the_summary() {
    let shop = Shop::here(&[]);
    let link = |number: usize| {
        with(
            card("true", "false"),
            json!({"id": format!("c{number}"), "needs": Vec::from_iter(number.checked_sub(1).map(|need| format!("c{need}")))}),
        )
    };
    shop.batch(&Vec::from_iter((0..4).map(link)), &["--retries", "0"]).exits(1);
    shop.piecework(&["batch", "../cards.jsonl", "--resume"]).says("queued c1, c2, c3\n  They wait for");
}

#[test]
fn a_wrong_key_ends_the_batch_soon_and_is_told_once() {
    let shop = Shop::here(&[]);
    shop.configure("[notify]\ncommand = ['sh', '-c', 'echo >> told']");
    shop.server.answer(|_| http(401, "no"));
    assert_eq!(statuses(&shop.batch(&files(9), &["-j", "1"]).exits(5)), ["error"; 9]);
    assert_eq!((shop.server.requests().len(), shop.read("../data/told")), (3, "\n".to_owned()));
}

#[test]
fn an_outage_is_waited_out_and_the_cards_that_it_hit_get_another_turn() {
    let shop = Shop::here(&[]);
    shop.server.play([bash("touch f0"), say("Done.")].into_iter().chain([(); 3].map(|()| http(402, "no credit"))));
    let ran = shop.batch(&files(5), &["-j", "1"]).exits(0).says("Waiting, since lab:small: HTTP 402").says("[5/5]");
    assert_eq!((statuses(&ran), shop.server.requests().len()), (vec!["done"; 5], 13));
}

#[test]
fn a_switch_of_branches_stops_the_batch_and_nothing_is_paid_for_twice() {
    let shop = Shop::here(&[]);
    let mut switch = shop.shell("git switch -qc other");
    shop.server.play([meanwhile(move || assert!(switch.status().unwrap().success()), bash("touch f0"))]);
    assert_eq!(statuses(&shop.batch(&files(3), &["-j", "1"]).exits(3)), ["needs_user", "queued", "queued"]);
    shop.sh("git switch -q main");
    shop.batch(&files(3), &["--resume"]).exits(0);
    assert_eq!(shop.server.requests().len(), 6);
}
