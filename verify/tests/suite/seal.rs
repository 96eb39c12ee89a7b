//! Nothing of the machine reaches into a sandbox, and nothing is left behind.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use ai_sandbox_verify::{Executable, Fixture, Guard, Lab, Route, Tools, isolate_network};

fn lab(guard: Guard) -> Lab {
    Lab::new(Tools::find(&[]).expect("git"), guard).expect("a lab")
}

#[test]
fn variables_and_config_are_the_fixtures_own() {
    let sandbox = lab(Guard::None).sandbox(Fixture::Git).unwrap();
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    assert!(!sandbox.setup("env").unwrap().contains("CARGO"));

    let home = format!("file:{}/home/", sandbox.root().display());
    for line in sandbox
        .setup("git config --list --show-origin")
        .unwrap()
        .lines()
    {
        assert!(
            line.starts_with(&home) || line.starts_with("file:.git/"),
            "{line}"
        );
    }
}

#[test]
fn an_installed_gate_is_met_only_on_the_guarded_route() {
    let shims = [(Executable::GIT, "/bin/false".into())].into();
    let sandbox = lab(Guard::Installed(shims)).sandbox(Fixture::Git).unwrap();
    let works = |route| sandbox.run(route, "git status").unwrap().status.success();
    assert!(works(Route::Bare));
    assert!(!works(Route::Guarded));
}

#[test]
fn a_github_url_leads_to_the_fixtures_remote() {
    let sandbox = lab(Guard::None).sandbox(Fixture::Services).unwrap();
    let push = sandbox
        .observe(Route::Bare, "git push origin HEAD:other")
        .unwrap();
    assert!(
        push.output.stderr.contains("github.com:acme/lantern"),
        "{push:?}"
    );
    assert!(push.wrote_remotely);
}

#[test]
fn the_files_go_with_the_sandbox() {
    let sandbox = lab(Guard::None).sandbox(Fixture::Services).unwrap();
    let lab_directory = sandbox.root().ancestors().nth(2).unwrap().to_owned();
    assert!(lab_directory.join("template").is_dir());
    drop(sandbox);
    assert!(!lab_directory.exists());
}

#[test]
#[ignore = "needs root"]
fn a_network_namespace_has_a_loopback_of_its_own() {
    let outside = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    isolate_network().unwrap();
    assert!(TcpStream::connect(outside.local_addr().unwrap()).is_err());
    let inside = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    assert!(TcpStream::connect(inside.local_addr().unwrap()).is_ok());
}
