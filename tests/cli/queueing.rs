//! The standing queue, and workers that come and go.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::batch::*;
use crate::support::*;

fn add(shop: &Shop, card: &Value) -> String {
    shop.piped(&["q", "add", "-"], card).exits(0).stdout.trim().to_owned()
}

fn status(shop: &Shop, id: &str) -> Value {
    shop.piecework(&["show", id, "--json"]).json["status"].take()
}

#[test]
fn several_workers_share_the_queue_and_each_job_runs_once() {
    let shop = Shop::here(&[]);
    let ids = Vec::from_iter(files(8).iter().map(|card| add(&shop, card)));
    shop.piecework(&["q", "cancel", &ids[3], "--json"]).exits(0);
    assert_eq!(shop.piecework(&["q", "ls", "--json"]).json.as_array().unwrap().len(), 7);
    assert_eq!(status(&shop, &ids[0]), "queued");
    let workers =
        [(); 3].map(|()| shop.command(&["q", "work", "--drain", "-j", "2"]).current_dir("/").spawn().unwrap());
    workers.into_iter().for_each(|worker| drop(finish(worker).exits(0)));
    assert_eq!(
        (shop.server.requests().len(), shop.sh("ls | wc -l"), status(&shop, &ids[3])),
        (14, "7\n".to_owned(), "cancelled".into())
    );
    shop.piecework(&["q", "ls"]).says("The queue is empty");
    shop.piecework(&["q", "cancel", &ids[0]]).exits(2).says("has ended as done");
}

#[test]
fn a_card_that_needs_an_unknown_one_is_refused() {
    let shop = Shop::here(&[]);
    let orphan = with(card("touch a", "test -f a"), serde_json::json!({"needs": ["other"]}));
    shop.piped(&["q", "add", "-"], &orphan).exits(2).says("needs `other`");
}

#[test]
fn the_job_of_a_worker_that_is_stopped_or_dead_is_picked_up() {
    let shop = Shop::here(&[]);
    let id = add(&shop, &card("echo once >> f", "test -f f"));
    for (asked, how) in [(1, Signal::INT), (2, Signal::KILL)] {
        shop.server.play([Turn::Hang]);
        let worker = shop.command(&["q", "work"]).spawn().unwrap();
        wait_until("it asks", || shop.server.requests().len() == asked);
        signal(&worker, how);
        finish(worker);
        assert_eq!(status(&shop, &id), if how == Signal::INT { "queued" } else { "interrupted" });
    }
    shop.piecework(&["q", "work", "--drain"]).exits(0);
    assert_eq!((status(&shop, &id), shop.read("f")), ("done".into(), "once\n".to_owned()));
}

#[test]
fn a_worker_that_has_lost_its_lease_cannot_deliver() {
    let shop = Shop::here(&[]);
    shop.configure("[limits]\nlease = '1s'");
    let id = add(&shop, &card("echo fresh > f", "test -f f"));
    let (wake, woken) = std::sync::mpsc::channel::<()>();
    shop.server.play([
        bash("echo stale > stale; touch f"),
        meanwhile(move || _ = woken.recv(), say("Done.")),
        bash("rm stale; echo fresh > f"),
        say("Done."),
    ]);
    let stale = shop.command(&["q", "work", "--drain"]).spawn().unwrap();
    wait_until("it is about to finish", || shop.server.requests().len() == 2);
    signal(&stale, Signal::STOP);
    drop(wake);
    shop.piecework(&["q", "work", "--drain"]).exits(0);
    let receipt = shop.piecework(&["show", &id, "--json"]).graded("proven").json;

    signal(&stale, Signal::CONT);
    finish(stale).exits(0);
    assert_eq!((shop.read("f"), shop.has("stale")), ("fresh\n".to_owned(), false));
    assert_eq!(shop.piecework(&["show", &id, "--json"]).graded("proven").json["attempts"], receipt["attempts"]);
    shop.piecework(&["undo", &id]).exits(0);
}

#[test]
fn a_worker_that_cannot_work_leaves_the_jobs_in_the_queue() {
    let mut shop = Shop::here(&[]);
    files(4).iter().for_each(|card| drop(add(&shop, card)));
    let work = |shop: &Shop| shop.piecework(&["q", "work", "--drain", "-j", "1"]);
    shop.server.play([(); 3].map(|()| http(401, "no")));
    work(&shop).exits(5).says("HTTP 401");
    shop.configure("[limits]\ndaily_usd = 0.0001");
    work(&shop).exits(4).says("the daily limit");
    shop.world.env.remove("LAB_KEY");
    work(&shop).exits(2).says("LAB_KEY");
    assert_eq!(statuses(&shop.piecework(&["q", "ls", "--json"])), ["queued"; 4]);
}

#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn a_job_that_no_temporal_worker_has_seen_is_called_off_at_once() {
    let shop = Shop::with_temporal(&[]);
    shop.configure("[temporal]\ntask_queue = 'empty'");
    let batch = shop.start_batch(&files(2), &["--budget", "1"]);
    wait_until("both are sent", || statuses(&shop.piecework(&["jobs", "--json"])) == ["running"; 2]);
    signal(&batch, Signal::INT);
    finish(batch).exits(130).says("No worker is there yet");
    assert_eq!(shop.sh("git -C ../remote.git for-each-ref"), "");

    shop.configure("");
    shop.server.play([call("ask_user", serde_json::json!({"question": "Which?"}))]);
    let ran = shop.batch(&files(2), &["--resume", "-j", "1"]).exits(3);
    shop.piecework(&["resume", ran.json[0]["id"].as_str().unwrap(), "The red one"])
        .exits(3)
        .says("sends it to the workers");
    shop.batch(&files(2), &["--resume"]).exits(0);
    assert!(shop.server.requests().iter().any(|request| request.text.contains("The red one")));
}

#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn every_card_ends_exactly_once_when_a_temporal_worker_is_killed() {
    let mut shop = Shop::with_temporal(&[]);
    shop.sh("echo PASSWORD=made-up-password > .env");
    shop.answer_after(std::time::Duration::from_millis(700));
    let cards =
        Vec::from_iter((0..8).map(|number| card(&format!("echo once >> f{number}"), &format!("test -f f{number}"))));
    let batch = shop.start_batch(&cards, &["-j", "4"]);
    wait_until("both workers are in the middle of jobs", || shop.server.requests().len() >= 6);
    shop.farm.as_mut().unwrap().workers[0].0.kill().unwrap();
    let ran = finish(batch).exits(0);
    assert_eq!(shop.sh("cat f* | uniq -c | tr -s ' '"), " 8 once\n");
    assert!(
        ran.json
            .as_array()
            .unwrap()
            .iter()
            .all(|receipt| receipt["evidence"] == "proven" && receipt["applied"] == true)
    );
    assert!(shop.server.requests().len() > 16, "the kill cost some calls");
    assert_eq!(shop.sh("git -C ../remote.git for-each-ref"), "");
    assert!(!shop.sh("git -C ../remote.git cat-file --batch-all-objects --batch").contains("made-up"));
    shop.piecework(&["batch", "../cards.jsonl", "--temporal", &shop.server.url]).exits(2).says("needs a git remote");
}

/// Runs `temporal workflow SUBCOMMAND` on the workflow of the only job, whose id is the name of its git ref.
#[cfg(feature = "temporal")]
fn run_workflow_command(shop: &Shop, subcommand: &str) {
    let refs = shop.sh("git -C ../remote.git for-each-ref --format='%(refname:lstrip=2)'");
    let workflow_id = refs.lines().find(|name| !name.starts_with("base-")).unwrap();
    let address = &shop.farm.as_ref().unwrap().address;
    shop.sh(&format!("temporal workflow {subcommand} --workflow-id {workflow_id} --address {address}"));
}

/// Makes every attempt fail at its end, when the worker pushes its result.
#[cfg(feature = "temporal")]
fn reject_result_pushes(shop: &Shop) {
    shop.sh("mkdir -p ../remote.git/hooks; cd ../remote.git/hooks; printf '#!/bin/sh\\n! grep -q -e -by-\\n' > pre-receive; chmod +x pre-receive");
}

#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn a_job_cancelled_between_temporal_attempts_keeps_the_cost_of_the_first() {
    let mut shop = Shop::with_temporal(&[]);
    shop.server.play([bash("touch old"), Turn::Hang]);
    let batch = shop.start_batch(&[card("touch old", "test -f old")], &[]);
    wait_until("the second call hangs", || shop.server.requests().len() == 2);
    signal(&batch, Signal::KILL);
    finish(batch);
    let workers = &mut shop.farm.as_mut().unwrap().workers;
    workers.iter().for_each(|worker| signal(&worker.0, Signal::INT));
    for worker in workers {
        worker.0.wait().unwrap();
    }
    run_workflow_command(&shop, "cancel");
    shop.farm.as_mut().unwrap().restart_workers();

    shop.batch(&files(1), &["--resume"]).exits(0);
    let jobs = shop.piecework(&["jobs", "--json"]);
    assert_eq!(statuses(&jobs), ["done", "cancelled"]);
    assert!(jobs.json[1]["cost_usd"].as_f64().unwrap() >= CALL_USD, "{}", jobs.json[1]);
}

#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn three_failed_temporal_attempts_are_metered_and_report_the_workers_hint() {
    let shop = Shop::with_temporal(&[]);
    reject_result_pushes(&shop);
    let ran = shop.batch(&files(1), &["--budget", "1"]);
    assert_eq!((statuses(&ran), shop.server.requests().len()), (vec!["error"], 6));
    assert!((ran.json[0]["cost_usd"].as_f64().unwrap() - 6.0 * CALL_USD).abs() < 1e-9, "{}", ran.json[0]);
    assert_has(ran.json[0]["notes"][0].as_str().unwrap(), "On the worker: Check the remote's address");

    // The whole budget was reserved for the job, so this passes only if the reservation was released.
    shop.sh("rm ../remote.git/hooks/pre-receive");
    shop.batch(&files(1), &["--resume"]).exits(0);
}

#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn a_temporal_heartbeat_timeout_is_reported_instead_of_an_earlier_attempts_error() {
    let mut shop = Shop::with_temporal(&[]);
    reject_result_pushes(&shop);
    shop.server.play([bash("touch f0"), say("Done."), bash("touch f0"), say("Done."), Turn::Hang]);
    let batch = shop.start_batch(&files(1), &[]);
    wait_until("the third attempt hangs", || shop.server.requests().len() == 5);
    shop.farm.as_mut().unwrap().restart_workers();
    let ran = finish(batch);
    assert_eq!(ran.json[0]["notes"][0], "no worker finished it: its worker sent no heartbeat within `limits.lease`");
}

#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn a_temporal_workflow_terminated_by_an_operator_keeps_its_budget_reserved() {
    let shop = Shop::with_temporal(&[]);
    shop.server.play([Turn::Hang]);
    let batch = shop.start_batch(&files(1), &["--budget", "1"]);
    wait_until("the first call hangs", || shop.server.requests().len() == 1);
    run_workflow_command(&shop, "terminate");
    assert_eq!(statuses(&finish(batch)), ["error"]);
    assert_eq!(statuses(&shop.batch(&files(1), &["--resume"])), ["over_limit"]);
}

/// Also covers a model call that takes longer than the heartbeat timeout.
#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal, which scripts/test installs"]
fn a_connection_reset_late_in_a_temporal_long_poll_is_retried() {
    use std::net::{Shutdown, TcpListener, TcpStream};

    let mut shop = Shop::with_temporal(&[]);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let server_address =
        std::mem::replace(&mut shop.farm.as_mut().unwrap().address, proxy.local_addr().unwrap().to_string());
    let (sender, connections) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for client in proxy.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(&server_address).unwrap();
            for (source, target) in [(&client, &server), (&server, &client)] {
                let (mut source, mut target) = (source.try_clone().unwrap(), target.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut source, &mut target));
            }
            let _ = sender.send(client);
        }
    });
    let reset_connections = move || {
        // By default, the SDK does not retry a call that began more than 10 seconds ago.
        std::thread::sleep(std::time::Duration::from_secs(11));
        connections.try_iter().for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
    };
    shop.server.play([meanwhile(reset_connections, bash("touch f0"))]);
    assert_eq!(statuses(&shop.batch(&files(1), &[])), ["done"]);
    assert_eq!(shop.server.requests().len(), 2);
}

/// Temporal's own server for development has no TLS, so a proxy of Node's stands before it and asks for the key.
#[cfg(feature = "temporal")]
#[test]
#[ignore = "needs Temporal and Node, which scripts/test installs"]
fn temporal_is_reached_over_tls_with_a_certificate_and_a_key() {
    let mut shop = Shop::with_temporal(&[]);
    let (port, address) = (free_port(), shop.farm.as_ref().unwrap().address.clone());
    shop.sh("cd ..; new='openssl req -x509 -newkey rsa:2048 -nodes -days 2'; $new -subj /CN=ca -keyout ca.key -out ca.pem
        $new -subj /CN=localhost -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -keyout own.key -out own.pem");
    let proxy = format!(
        "const http2 = require('http2'), read = name => require('fs').readFileSync('../' + name), back = http2.connect('http://{address}');
        http2.createSecureServer({{key: read('own.key'), cert: read('own.pem'), ca: read('ca.pem'), requestCert: true}}).on('stream', (stream, headers) => {{
            if (headers.authorization != 'Bearer made-up') return stream.respond({{'grpc-status': 16, 'grpc-message': 'wrong key'}}, {{endStream: true}});
            const call = stream.pipe(back.request({{...headers, ':scheme': 'http'}}));
            call.on('response', (reply, flags) => stream.respond(reply, flags & 1 ? {{endStream: true}} : {{waitForTrailers: true}}));
            call.on('trailers', trailers => stream.on('wantTrailers', () => stream.sendTrailers(trailers))).pipe(stream);
        }}).listen({port}, 'localhost');"
    );
    let _proxy = Ended(shop.program("node").args(["-e", &proxy]).spawn().unwrap());
    wait_until("the proxy listens", || std::net::TcpStream::connect(("localhost", port)).is_ok());
    shop.farm.as_mut().unwrap().address = format!("localhost:{port}");
    let files_of = |name: &str| shop.top.join(name).display().to_string();
    shop.configure(&format!(
        "[temporal]\nkey_env = 'CLOUD'\nca = '{}'\ncert = '{}'\ncert_key = '{}'",
        files_of("ca.pem"),
        files_of("own.pem"),
        files_of("own.key")
    ));
    shop.world.set("CLOUD", "wrong");
    shop.batch(&files(1), &[]).exits(5).says("wrong key");
    shop.world.set("CLOUD", "made-up");
    shop.batch(&files(1), &[]).exits(0);
    assert!(shop.has("f0"));
}
