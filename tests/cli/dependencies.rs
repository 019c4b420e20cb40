//! Checks test the job's code with the right dependencies, and the user's own are never written.

use serde_json::json;

use crate::support::*;

fn checksums(world: &World, folder: &str) -> String {
    world.sh(&format!("find {folder} -type f -exec cksum {{}} + | sort"))
}

#[test]
fn a_check_finds_the_ignored_venv_node_modules_and_dotenv() {
    for sandbox in SANDBOXES {
        let files =
            [(".gitignore", ".venv\nnode_modules\n.env\nbig"), (".env", "MODE=on"), ("node_modules/a/index.js", "dep")];
        let world = World::calc(&files).in_sandbox(sandbox);
        world.sh("python3 -m venv --without-pip .venv; touch $(echo .venv/lib/*/site-packages)/only_here.py; truncate -s 100M big");
        let check = format!(
            ". ./.env && test $MODE = on -a -s big && grep dep node_modules/a/* && .venv/bin/python -c 'import only_here' && {CHECK}"
        );
        let before = checksums(&world, ".venv node_modules .env");
        let scribble = bash("for f in .env .venv/pyvenv.cfg node_modules/a/index.js big; do echo x > $f; done");
        world
            .run(
                &["--check", &check],
                [scribble, call("read", json!({"path": ".venv/pyvenv.cfg"})), fix(), say("Done.")],
            )
            .graded("proven");
        assert_has(&world.told(2), "home = ");
        assert_eq!(checksums(&world, ".venv node_modules .env"), before);
    }
}

#[test]
#[ignore = "needs setuptools, which scripts/test installs"]
fn however_the_project_is_installed_the_job_s_code_is_tested() {
    // setuptools serves a `src` layout with a path, and a flat one with an import hook.
    let installs = [
        ("src/calc", ".venv", "-e ."),
        ("src/calc", "../venv", "-e ."),
        ("calc", "../venv", "-e ."),
        ("src/calc", "../venv", "-e ../other"),
        ("calc", "../venv", "-e ../other"),
        ("src/calc", "env", "../other"),
    ];
    for (package, venv, install) in installs {
        let code = format!("{package}/__init__.py");
        let files = [
            (&*code, BUGGY),
            ("tests/test_calc.py", TEST),
            ("pyproject.toml", "[project]\nname = 'calc'\nversion = '1'"),
            (".gitignore", "*.egg-info"),
        ];
        let mut world = World::new(&files);
        let python = tools().join("python").display().to_string();
        world.sh(&format!("git worktree add -q ../other; python3 -m venv --without-pip {venv}; PYTHONPATH=$(echo {python}/lib/*/site-packages) {venv}/bin/python -m pip install -q --no-index --no-build-isolation {install}"));
        if venv.starts_with("..") {
            let active = world.top.join("venv").display().to_string();
            world.set("PATH", &format!("{active}/bin:{}", world.env["PATH"]));
            world.set("VIRTUAL_ENV", &active);
        }
        for sandbox in SANDBOXES {
            world.configure(&format!("sandbox = '{sandbox}'"));
            world
                .run(
                    &["--check", "cd tests && python -m unittest", "--worktree"],
                    [edit(&code, "-", "+"), say("Done.")],
                )
                .graded("proven");
        }
    }
}

#[test]
#[ignore = "needs Node, which scripts/test installs"]
fn an_npm_workspace_tests_the_job_s_code() {
    let files = [
        ("package.json", r#"{"workspaces": ["packages/*"]}"#),
        ("packages/calc/package.json", r#"{"name": "calc", "version": "1.0.0"}"#),
        ("packages/calc/index.js", "exports.add = (a, b) => a - b"),
        (".gitignore", "node_modules"),
    ];
    for sandbox in SANDBOXES {
        let world = World::new(&files).in_sandbox(sandbox);
        world.sh("npm install --offline --no-audit");
        let flags = ["--check", "node -e 'process.exit(require(`calc`).add(2, 3) - 5)'"];
        world.run(&flags, [edit("packages/calc/index.js", "-", "+"), say("Done.")]).graded("proven");
    }
}

/// Packs versions 1 and 2 of the package `dep` into `vendor`. Its install script notes what it can see.
fn pack_dep(world: &World) {
    let script = "ls -A ../.. > saw; cat /proc/net/dev | grep -c : >> saw";
    for version in [1, 2] {
        world.put(
            "../package/package.json",
            json!({"name": "dep", "version": format!("{version}.0.0"), "scripts": {"postinstall": script}}).to_string(),
        );
        world.put("../package/index.js", format!("module.exports = {version}"));
        world.sh(&format!("mkdir -p vendor; tar czf vendor/dep-{version}.tgz -C .. package"));
    }
}

#[test]
#[ignore = "needs Node, which scripts/test installs"]
fn an_upgraded_npm_package_is_installed_privately() {
    for sandbox in SANDBOXES {
        let manifest = r#"{"dependencies": {"dep": "file:vendor/dep-1.tgz"}}"#;
        let world = World::new(&[
            ("package.json", manifest),
            ("source.js", ""),
            (".env", "A=1"),
            (".gitignore", "node_modules\n.env"),
        ])
        .in_sandbox(sandbox);
        pack_dep(&world);
        world.sh("npm install --offline --no-audit --ignore-scripts");
        let before = checksums(&world, "node_modules");
        let turns = [
            edit("package.json", "dep-1", "dep-2"),
            bash("node -p 'require(`dep`)'; cat node_modules/dep/saw"),
            say("Done."),
        ];
        let ran = world
            .run(&["--check", "node -e 'process.exit(require(`dep`) - 2)'"], turns)
            .graded("proven")
            .says("run `npm install`");
        assert!(
            world.told(2).starts_with("2\nnode_modules\npackage-lock.json\npackage.json\nvendor\n"),
            "{}",
            world.told(2)
        );
        assert!(sandbox != "bubblewrap" || world.told(2).ends_with("\n1"), "the script had more than loopback");
        assert_eq!(
            (&ran.json["files"], checksums(&world, "node_modules")),
            (&json!(["package-lock.json", "package.json"]), before)
        );
        assert_has(&world.read("package-lock.json"), "dep-2.tgz");
    }
}

#[test]
#[ignore = "needs Node and the npm registry"]
fn a_project_started_in_an_empty_folder_gets_its_dependencies() {
    let mut world = World::bare(&[]);
    world.go_online();
    let manifest = |package: &str| {
        write(
            "package.json",
            &json!({"scripts": {"test": "node --test"}, "dependencies": {package: "7.0.0"}}).to_string(),
        )
    };
    let test = write("a.test.js", "require('node:test')('n', () => require('assert')(require('is-number')(1)))");
    let turns = [manifest("is-number/../bad name"), test, say("Done."), manifest("is-number"), say("Done.")];
    let ran = world.run(&["--check", "npm test"], turns).graded("checked");
    assert_has(&world.told(3), "do not install");
    assert_eq!((&ran.json["files"], world.has("node_modules")), (&json!(["a.test.js", "package.json"]), false));
}

#[test]
#[ignore = "needs pip and the Python package index"]
fn an_upgraded_python_package_is_installed_privately() {
    let mut world = World::new(&[("requirements.txt", "six==1.15.0\n")]);
    world.go_online();
    world.sh(&format!(
        "{}/python/bin/python -m venv .venv; .venv/bin/pip install -q -r requirements.txt",
        tools().display()
    ));
    let before = checksums(&world, ".venv");
    for sandbox in SANDBOXES {
        world.configure(&format!("sandbox = '{sandbox}'"));
        let flags = ["--check", "python -c 'import six; assert six.__version__ == \"1.16.0\"'", "--worktree"];
        world
            .run(&flags, [edit("requirements.txt", "15", "16"), say("Done.")])
            .graded("proven")
            .says("pip install -r requirements.txt");
    }
    assert_eq!(checksums(&world, ".venv"), before);
}

#[test]
#[ignore = "needs the crate registry"]
fn a_new_crate_is_fetched_privately() {
    let manifest = "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\n";
    let mut world = World::new(&[
        ("Cargo.toml", manifest),
        ("src/main.rs", "fn main() { itoa::Buffer::new(); }"),
        (".gitignore", "target"),
    ]);
    world.go_online();
    world.sh("cargo generate-lockfile");
    let ran = world
        .run(&["--check", "cargo check"], [write("Cargo.toml", &format!("{manifest}itoa = '1'\n")), say("Done.")])
        .graded("proven");
    assert_eq!(
        (&ran.json["files"], world.has("../home/.cargo/registry")),
        (&json!(["Cargo.lock", "Cargo.toml"]), false)
    );
}

#[test]
#[ignore = "needs Go, which scripts/test installs"]
fn a_new_go_module_is_downloaded_privately() {
    let code = "package main\nimport _ \"example.com/dep\"\nfunc main() {}\n";
    let mut world = World::new(&[("go.mod", "module a\ngo 1.20\n"), ("main.go", code)]);
    world.sh("cd ..; d=example.com/dep@v1.0.0; p=proxy/example.com/dep/@v; mkdir -p $d $p; echo package dep > $d/d.go; \
        echo module example.com/dep | tee $d/go.mod > $p/v1.0.0.mod; echo '{\"Version\":\"v1.0.0\"}' > $p/v1.0.0.info; \
        python3 -c \"import zipfile as z; f = z.ZipFile('$p/v1.0.0.zip', 'w'); f.write('$d/d.go'); f.write('$d/go.mod')\"");
    world.set("GOPROXY", &format!("file://{}/proxy", world.top.display()));
    world.set("GOSUMDB", "off");
    let ran = world
        .run(
            &["--check", "go vet"],
            [write("go.mod", "module a\ngo 1.20\nrequire example.com/dep v1.0.0\n"), say("Done.")],
        )
        .graded("proven");
    assert_eq!((&ran.json["files"], world.has("../home/go")), (&json!(["go.mod", "go.sum"]), false));
}
