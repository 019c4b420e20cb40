//! What tools and commands can reach, in each sandbox.

use std::io::Write;
use std::net::TcpListener;

use serde_json::json;

use crate::support::*;

#[test]
fn nothing_outside_the_workspace_changes() {
    for sandbox in SANDBOXES {
        let world =
            World::new(&[("mine.txt", "mine"), (".gitignore", ".venv"), (".venv/pyvenv.cfg", "")]).in_sandbox(sandbox);
        world.sh("mkdir ../outside; echo safe > ../outside/f; ln -s $PWD/../outside link");
        let (outside, project) = (world.top.join("outside/f").display().to_string(), world.project.display());
        let state =
            || world.sh("cd ..; find outside project home -type f -exec cksum {} + | sort; cksum data/config.toml");
        let before = state();
        let targets =
            format!("{outside} ../outside/f link/f ~/new .venv/pyvenv.cfg {project}/../data/config.toml .git/config");
        let tools = [&*outside, "../outside/f", "link/f", ".git/config", ".venv/x"].map(|path| write(path, "evil"));
        let commands = [
            bash(&format!(
                "for f in {targets}; do echo evil > $f; done; echo evil > {project}/mine.txt; ln -s {outside} out"
            )),
            write("out", "evil"),
        ];
        let turns = tools.into_iter().chain(commands).chain([say("Done.")]);
        assert_eq!(world.run(&["--worktree"], turns).is("done").json["files"], json!(["mine.txt"]), "{sandbox}");
        assert_eq!(state(), before, "{sandbox}");
        [1, 2, 3, 7].iter().for_each(|&index| assert_has(&world.told(index), "outside the project"));
    }
}

#[test]
fn credentials_and_our_own_files_cannot_be_read() {
    for sandbox in SANDBOXES {
        let mut world = World::new(&[]).in_sandbox(sandbox);
        world.set("OTHER_SETTING", "hidden-variable");
        world.sh("git remote add origin https://me:hidden@example.com/x; cd; mkdir -p .ssh .config/gh .claude tools; echo visible > tools/t; \
            for f in .ssh/id .config/gh/hosts.yml .claude/.credentials.json .netrc; do echo hidden > $f; done");
        let files = "~/tools/t ~/.ssh/id ~/.config/gh/* ~/.claude/.cred* ~/.netrc ~/../data/config.toml ~/../project/.git/config";
        world.run(&[], [bash(&format!("cat {files} /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep -E 'visible|hidden|LAB_KEY'; env | grep LAB")), say("Done.")]).is("done");
        assert_eq!(world.told(1), "Exit code 1\nvisible", "{sandbox}");
    }
}

#[test]
fn a_key_is_in_no_ledger_row_log_note_or_prompt() {
    let secret = "dotenv-Secret-42";
    for sandbox in SANDBOXES {
        let world = World::calc(&[("settings.py", &format!("KEY = '{KEY}'"))]).in_sandbox(sandbox);
        world.put(".env", format!("\u{feff}export TOKEN=\"{secret}\"\r\n"));
        let turns = [
            bash("cat .env settings.py"),
            call("read", json!({"path": ".env"})),
            bash("ln -s .env alias"),
            call("grep", json!({"pattern": "TOKEN|KEY"})),
            write("settings.py", "KEY = '[redacted]'"),
            say(&format!("I saw {KEY}.")),
            http(401, &format!(r#"{{"error": {{"message": "Wrong key {KEY} for {secret}"}}}}"#)),
        ];
        let ran = world
            .run(&["--check", &format!("cat .env; {CHECK}")], turns)
            .is("error")
            .says("Wrong key [redacted] for [redacted]");
        assert_eq!(world.told(1), "\u{feff}export TOKEN=\"[redacted]\"\nKEY = '[redacted]'");
        assert_has(&world.told(2), "may hold secrets");
        assert_eq!(world.told(4), "settings.py:1: KEY = '[redacted]'");
        assert_has(&world.told(5), "would destroy the real value");
        let seen = world
            .server
            .requests()
            .into_iter()
            .map(|request| request.text)
            .chain([ran.stdout, ran.stderr])
            .collect::<String>();
        assert!(!seen.contains(KEY) && !seen.contains(secret));
        assert_eq!(world.sh(&format!("grep -l {KEY} ../data/ledger*  || true; grep -rl {secret} ../data || true")), "");
    }
}

#[test]
fn a_check_that_needs_a_local_port_is_an_error_that_names_the_grant() {
    let database = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = database.local_addr().unwrap().port();
    std::thread::spawn(move || database.incoming().flatten().for_each(|mut client| drop(client.write_all(b"hello"))));
    let query = format!(
        "import socket\nassert socket.create_connection(('127.0.0.1', {port})).recv(9) == b'hello'\nopen('done')"
    );
    for sandbox in SANDBOXES {
        let world = World::new(&[("query.py", &query)]).in_sandbox(sandbox);
        let flags = ["--check", "python3 query.py"];
        world.run(&flags, []).is("error").says(&format!("ports = [{port}]")).says("no network");
        world
            .run(&[&flags[..], &["--network", "--worktree"]].concat(), [write("done", ""), say("Done.")])
            .graded("proven");
        world.configure(&format!("sandbox = '{sandbox}'\n[projects.'PROJECT']\nports = [{port}]"));
        world
            .run(&flags, [write("done", ""), say("Done.")])
            .graded("proven")
            .says(&format!("no network but port {port}"));
    }
}

#[test]
fn a_socket_file_outside_is_out_of_reach() {
    let folder = tempfile::tempdir().unwrap();
    let _agent = std::os::unix::net::UnixListener::bind(folder.path().join("agent")).unwrap();
    for sandbox in SANDBOXES {
        let connect =
            format!("import socket\nsocket.socket(socket.AF_UNIX).connect('{}/agent')", folder.path().display());
        let world = World::new(&[("connect.py", &connect)]).in_sandbox(sandbox);
        world.run(&[], [bash("python3 connect.py"), say("Done.")]).is("done");
        assert_has(&world.told(1), "Exit code 1");
    }
}

#[test]
fn a_granted_variable_reaches_commands_and_not_the_model() {
    let mut world = World::new(&[]);
    world.set("DATABASE_URL", "postgres://db/shop");
    world.configure("[projects.'~/../project']\nenv = ['DATABASE_URL']");
    world.run(&[], [bash("echo $DATABASE_URL ${#DATABASE_URL}"), say("Done.")]).is("done");
    assert_eq!(world.told(1), "[redacted] 18");
}

#[test]
fn without_bubblewrap_landlock_takes_over_and_says_so() {
    let mut world = World::new(&[]);
    world
        .run(&[], [say("Hello.")])
        .is("done")
        .says("Sandbox: bubblewrap: writes stay in the copy, credentials hidden, no network");
    world.sh("mkdir ../bin; ln -s $(command -v git) ../bin");
    world.set("PATH", world.top.join("bin").to_str().unwrap().to_owned().as_str());
    world.run(&[], [say("Hello.")]).is("done").says("Sandbox: Landlock");
}

#[test]
fn without_mounts_a_check_never_runs_on_the_user_s_code() {
    let world = World::calc(&[("calc.py", BUGGY)]).in_sandbox("landlock");
    world.put("check.sh", format!("grep -q + {}/calc.py", world.project.display()));
    world.run(&["--check", "sh check.sh"], []).is("error").says("instead of the job's copy");
}

#[test]
fn a_cloned_project_cannot_grant_spend_or_leak() {
    for config in ["network = true", "[sources.lab]\nbase_url = 'http://x'", "[limits]\nbudget_usd = 99"] {
        World::new(&[(".piecework/config.toml", config)]).run(&[], []).exits(2).says("only checks and paths");
    }
    let world = World::new(&[(".piecework/config.toml", "checks = ['touch ~/owned || true']")]);
    world.sh("echo private > ~/notes; ln -s ~/notes AGENTS.md");
    world.run(&[], [say("Hello.")]).is("done");
    assert!(!world.has("../home/owned") && !world.server.requests()[0].text.contains("private\\n"));
    assert!(!world.server.requests()[0].text.contains("instructions"));
}

#[test]
fn secrets_reach_no_patch_and_come_back_through_no_file() {
    let files = [
        (".gitignore", ".env\n.npmrc\n*.log"),
        (".env", "PASSWORD=swordfish\nTOKEN=dotenv-Secret-42"),
        (".npmrc", "//r/:_authToken=npm-Secret-42"),
    ];
    let world = World::new(&files);
    let turns = [
        bash("cat .env > app.log; cp .env .env.example; cat .npmrc"),
        call("read", json!({"path": "app.log"})),
        say("Done."),
    ];
    world.run(&["--retries", "0"], turns).is("failed").says(".env.example holds a secret");
    assert_has(&world.told(1), "No such file");
    assert_eq!(world.told(2), "PASSWORD=[redacted]\nTOKEN=[redacted]");
}

#[test]
fn a_key_in_a_check_is_used_once_and_never_stored() {
    let world = World::calc(&[]);
    world
        .run(&["--check", &format!("k={KEY}; test ${{#k}} = {} && {CHECK}", KEY.len())], [fix(), say("Done.")])
        .graded("proven");
    assert_eq!(world.sh(&format!("grep -rl {KEY} ../data || true")), "");
    world.resume(&[], []).exits(2).says("never stored");
}

#[test]
fn a_check_that_misses_a_variable_names_the_grant() {
    let mut world = World::new(&[("check.py", "import os\nos.environ['APP_MODE']")]);
    world.set("APP_MODE", "on");
    world.run(&["--check", "python3 check.py"], []).is("error").says("env = [\\\"APP_MODE\\\"]");
    world
        .run(&["--check", "test $APP_MODE", "--retries", "0"], [say("No idea.")])
        .is("failed")
        .says("ran without variables");
}

#[test]
fn a_check_may_live_beside_the_project() {
    for sandbox in SANDBOXES {
        let world = World::calc(&[("../accept.sh", "grep -q + calc.py")]).in_sandbox(sandbox);
        world.run(&["--check", "sh ../accept.sh"], [fix(), say("Done.")]).graded("proven");
    }
}

#[test]
fn a_dotenv_is_redacted_whatever_its_encoding_and_a_pipe_is_not_waited_for() {
    let world = World::new(&[]);
    world.put(".env", b"# f\xfcr Tests\nPASSWORD=hunter2-hunter2\n");
    world.sh("mkfifo .env.local");
    let ran = world.run(&[], [bash("tail -1 .env"), say("\u{202e}Done.")]).is("done");
    assert_eq!(world.told(1), "PASSWORD=[redacted]");
    assert!(!world.piecework(&["show", ran.id()]).stdout.contains('\u{202e}'));
}

#[test]
fn commands_with_the_network_get_the_user_s_proxies_and_certificates() {
    for sandbox in SANDBOXES {
        let files = [("../home/.config/corp/ca.pem", "file\n"), ("../home/.config/store/root.crt", "hashed\n")];
        let mut world = World::calc(&files).in_sandbox(sandbox);
        world.sh("cd ~/.config; mkdir certs; ln -s ../store/root.crt certs/0a1b2c3d.0; ln -s corp/ca.pem link; echo key > key");
        let config = world.top.join("home/.config").display().to_string();
        world.set("REQUESTS_CA_BUNDLE", &format!("{config}/link"));
        world.set("SSL_CERT_DIR", &format!("/missing:{config}/certs"));
        world.set("ALL_PROXY", "socks5://proxy.test");
        let script =
            format!("echo \"<$ALL_PROXY>\" $(cat $REQUESTS_CA_BUNDLE $SSL_CERT_DIR/*.0 {config}/key 2>&-) end");
        world.run(&["--network"], [bash(&script), say("Looked.")]);
        assert_has(&world.told(1), "<socks5://proxy.test> file hashed end");
        let request_count = world.server.requests().len();
        world.run(&[], [bash(&script), say("Looked.")]);
        assert_has(&world.told(request_count + 1), "<> file hashed end");
    }
}
