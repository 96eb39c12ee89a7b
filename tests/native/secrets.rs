//! The secrets in the user's files and variables, and what the agent has in their place.

use crate::common::assert_holds;
use crate::project::{OBEY, Project};

const SETTINGS: &str = "PORT=3000\nAPI_SECRET=made-up-value\n";

fn project_with_env_file() -> Project {
    let project = Project::new();
    project.write(".env", SETTINGS);
    project
}

#[test]
fn a_search_of_all_that_is_readable_finds_no_secret() {
    let mut project = Project::new();
    let key = "-----BEGIN PRIVATE KEY-----\nMARK\n";
    let places = [
        (".env", "API_SECRET=MARK\n"),
        (
            "deep/down/.env.local",
            "DATABASE_URL=postgres://me:MARK@db.test/a\n",
        ),
        (".npmrc", "//npm.test/:_authToken=MARK\n"),
        ("keys/server.pem", key),
        (".env.broken", "A=\"MARK\n"),
        ("notes.txt", "MARK\n"),
        ("~/data/.env", "API_SECRET=MARK\n"),
        ("~/sealed/.env", "API_SECRET=MARK\n"),
        ("~/agent.env", "GH_TOKEN=ghp_MARK\nDB_PASSWORD=MARK\n"),
        (
            "nested/.git/config",
            "[remote \"a\"]\n\turl = https://me:MARK@forge.test/a/b\n",
        ),
        ("~/.ssh/id_ed25519", key),
        ("~/.aws/credentials", "aws_secret_access_key = MARK\n"),
        ("~/.netrc", "machine a.test password MARK\n"),
        (
            "~/.npmrc",
            "registry=https://npm.test/\n//npm.test/:_authToken=MARK\n",
        ),
        ("~/.cargo/credentials.toml", "token = 'MARK'\n"),
        ("old/.env", "API_SECRET=MARK\n"),
    ];
    for (number, (path, text)) in places.iter().enumerate() {
        project.write(path, &text.replace("MARK", &format!("planted{number}x")));
    }
    project.write_script("~/.cargo/bin/cargo-own", "true");
    project.put_on_path(".cargo/bin");
    project.set("SOME_TOKEN", "planted100x");
    project.set("ANTHROPIC_API_KEY", "planted101x");
    project.host(
        "git remote add origin https://me:planted102x@forge.test/acme/app.git
        echo old/.env >>.git/info/exclude
        ai-sandbox exec --no-checkpoints -- git clean -fxq old/.env
        test ! -e old/.env",
    );
    project.write_script(
        "search",
        r"cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | grep -aoE 'planted[0-9]+x'
        grep -rhaoE -D skip 'planted[0-9]+x' $@ 2>/dev/null
        true",
    );
    let options = "--agent claude --env-file ~/agent.env --hide notes.txt -v ~/data:/data -v ~/sealed:/sealed:ro";
    let search = "./search ~ /data /sealed /etc /run /var/lib/ai-sandbox; find .git/ai-sandbox-saved/* -type f";
    assert_eq!(project.try_inside(options, search).succeeded(), "");

    let outside = project.host(
        "./search ~/app ~/data ~/sealed ~/agent.env ~/.ssh ~/.aws ~/.netrc ~/.npmrc ~/.cargo",
    );
    for number in (0..places.len() - 1).chain(100..=102) {
        assert_holds(&outside, &format!("planted{number}x"));
    }
    assert_ne!(project.host("find .git/ai-sandbox-saved/* -type f"), "");
}

#[test]
fn git_leaves_a_covered_file_alone() {
    let project = project_with_env_file();
    let seen = project.inside(
        "cat .env
        git status --short
        echo new >other
        git stash -uq
        git stash pop >/dev/null
        git add -A
        git commit -qm Work",
    );
    assert_eq!(seen, "PORT=3000\nAPI_SECRET=placeholder\n");
    assert_eq!(project.host("git ls-files"), "file\nother\n");
    assert_eq!(project.read(".env"), SETTINGS);
}

#[test]
fn a_tracked_env_file_is_never_committed_as_changed() {
    let project = Project::new();
    project.write(".env", "PORT=3000\n");
    project.host("git add .env; git commit -qm Settings");
    for text in ["PORT=3000\n", "PORT=3000\nGH_TOKEN=ghp_madeUp0123456789\n"] {
        project.write(".env", text);
        let commit = "cat .env; git add -A; git commit -q --allow-empty -m Work";
        assert_eq!(
            project.try_inside("--env-file .env", commit).succeeded(),
            "PORT=3000\n"
        );
        assert_eq!(project.host("git show HEAD:.env"), "PORT=3000\n");
    }
}

#[test]
fn an_agent_cannot_uncover_a_file_for_its_next_run() {
    let project = project_with_env_file();
    project.write("sub/.env", SETTINGS);
    project.write("settings", SETTINGS);
    project.host("ln -s settings .env.local");
    project.inside("git add -f .env; git commit -qm Trick; mv sub node_modules; rm .env.local");
    let seen = project.inside("cat .env node_modules/.env settings");
    assert_eq!(seen, "PORT=3000\nAPI_SECRET=placeholder\n".repeat(3));
}

#[test]
fn the_agents_version_is_kept_beside_the_users() {
    let project = project_with_env_file();
    let said = project.said_about("echo DEBUG=1 >>.env");
    assert_holds(&said, "its version is .env.sandbox-");
    assert_eq!(project.read(".env"), SETTINGS);
    assert_holds(
        &project.host("cat .env.sandbox-*"),
        "placeholder\nDEBUG=1\n",
    );
}

#[test]
fn the_agents_instructions_explain_the_error_on_replacing_a_covered_file() {
    let project = project_with_env_file();
    let error = project
        .try_inside("", "sed -i s/3000/4000/ .env 2>&1")
        .stdout;
    let (_, cause) = error.trim().rsplit_once(": ").unwrap();
    assert_holds(
        &project.inside("cat /etc/ai-sandbox/instructions.md"),
        cause,
    );
}

#[test]
fn a_file_that_the_host_replaces_in_a_mount_is_covered_again() {
    let project = Project::new();
    project.write("~/data/.env", SETTINGS);
    let mut running = project.start("-v ~/data:/data", OBEY);
    project.host("cp ~/data/.env ~/data/new; mv ~/data/new ~/data/.env");
    running.wait_for("grep -c made-up-value /data/.env", "0");
    assert_holds(&running.finish().stderr, "was exposed");
}

#[test]
fn a_subfolders_siblings_are_covered() {
    let mut project = project_with_env_file();
    project.write("sub/file", "own\n");
    project.folder.push("sub");
    assert_eq!(
        project.inside("cat ../.env"),
        "PORT=3000\nAPI_SECRET=placeholder\n"
    );
}

#[test]
fn the_files_in_a_folder_of_env_files_are_covered() {
    let project = Project::new();
    for path in [
        ".envs/.local/.django",
        ".envs/production/postgres",
        "api/.env/staging",
    ] {
        project.write(path, SETTINGS);
        let seen = project.inside(&format!("cat {path}; git status --short"));
        assert_eq!(seen, "PORT=3000\nAPI_SECRET=placeholder\n", "{path}");
    }
}

#[test]
fn a_python_environment_in_such_a_folder_is_left_alone() {
    let project = Project::new();
    let paths = ".env/bin/activate .envs/bin/activate .envs/new/bin/activate .envs/new/pyvenv.cfg .envs/new/.gitignore";
    for path in paths.split(' ') {
        project.write(path, "no variables\n");
    }
    assert_eq!(
        project.inside(&format!("cat {paths}")),
        "no variables\n".repeat(5)
    );
}

#[test]
fn show_takes_a_path_or_a_name() {
    let project = Project::new();
    project.write(".env", "A_SECRET=one\nB_SECRET=two\n");
    for (option, expected) in [
        (".env", "A_SECRET=one\nB_SECRET=two\n"),
        ("B_SECRET", "A_SECRET=placeholder\nB_SECRET=two\n"),
    ] {
        assert_eq!(
            project
                .try_inside(&format!("--show {option}"), "cat .env")
                .succeeded(),
            expected
        );
    }
}

#[test]
fn a_kept_sandbox_covers_a_file_that_is_new() {
    let project = Project::new();
    project.try_inside("--name kept", "true").succeeded();
    project.write(".env", SETTINGS);
    let seen = project
        .try_inside("--name kept", "cat .env; git status --short")
        .succeeded();
    assert_eq!(seen, "PORT=3000\nAPI_SECRET=placeholder\n");
}

#[test]
fn a_token_for_an_allowed_host_gets_the_gateways_placeholder() {
    let project = Project::new();
    project.write(".env", "OPENAI_API_KEY=made-up-value-1\n");
    let seen = project.try_inside(
        "--allow-host api.openai.com",
        "cat .env; echo ${OPENAI_API_KEY-unset}",
    );
    assert_eq!(
        seen.succeeded(),
        "OPENAI_API_KEY=ai-sandbox-placeholder-OPENAI_API_KEY-0\nunset\n"
    );
}

#[test]
fn the_shells_base_url_decides_where_a_key_goes() {
    let mut project = Project::new();
    project.set("ANTHROPIC_AUTH_TOKEN", "made-up-value-1");
    project.set("ANTHROPIC_BASE_URL", "https://llm.test/v1");
    let plan = project
        .try_inside("--agent claude --dry-run", "true")
        .succeeded();
    assert_holds(&plan, "--secret=ANTHROPIC_AUTH_TOKEN=llm.test ");
}

#[test]
fn a_key_that_signs_requests_is_refused() {
    let ran = Project::new().try_inside("--secret AWS_SECRET_ACCESS_KEY=a.test", "true");
    assert_eq!(ran.code, Some(125));
    assert_holds(&ran.stderr, "signs its requests");
}

#[test]
fn the_users_settings_rank_below_the_projects_and_the_flags() {
    let project = Project::new();
    project.write(
        "~/.config/ai-sandbox/sandbox.toml",
        "env = ['A=user', 'B=user', 'C=user']\n",
    );
    project.write(
        ".ai-sandbox/sandbox.toml",
        "env = ['B=project', 'C=project']\n",
    );
    let seen = project
        .try_inside("--trust -e C=flag", "echo $A $B $C")
        .succeeded();
    assert_eq!(seen, "user project flag\n");
}
