//! Pushes as git's libraries send them, and answers that are slow or lost. Each request is put together here.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::thread;

use ai_sandbox_git::pktline;
use ai_sandbox_verify::Sandbox;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use serde_json::Value;

use crate::common::{assert_holds, repository, wait_until};
use crate::rig::{Peer, Rig, host, identity};

const ZERO: &str = "0000000000000000000000000000000000000000";

/// A clone, and its remote behind a gateway.
struct Forge {
    sandbox: Arc<Sandbox>,
    rig: Rig,
    port: u16,
}

/// Serves one request. If there is a file `answer`, its text is all that a push gets back.
fn serve(sandbox: &Sandbox, mut peer: Peer) {
    let head = peer.head().to_lowercase();
    let header = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
    let length = header("content-length: ").map_or(0, |text| text.parse().unwrap());
    let (mut body, mut input) = ((&mut peer.0).take(length), tempfile::tempfile().unwrap());
    match header("content-encoding: ") {
        Some(_) => std::io::copy(&mut flate2::read::GzDecoder::new(body), &mut input),
        None => std::io::copy(&mut body, &mut input),
    }
    .unwrap();
    std::io::Seek::rewind(&mut input).unwrap();
    let is_push = head.contains("/git-receive-pack ");
    let mut git = sandbox.git();
    git.arg(if is_push {
        "receive-pack"
    } else {
        "upload-pack"
    });
    if head.starts_with("get ") {
        git.arg("--advertise-refs");
    }
    git.args(["--stateless-rpc", "remote.git"]);
    git.env("GIT_PROTOCOL", header("git-protocol: ").unwrap_or_default());
    let mut git = git
        .stdin(input)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    match fs::read(sandbox.root().join("answer")) {
        Ok(answer) if is_push => {
            git.wait_with_output().unwrap();
            peer.send(answer);
        }
        _ => {
            peer.send("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
            let _ = std::io::copy(git.stdout.as_mut().unwrap(), peer.0.get_mut());
            git.wait().unwrap();
        }
    }
}

impl Forge {
    fn start() -> Self {
        let sandbox = Arc::new(repository());
        let filter = "git -C ../remote.git config uploadpack.allowFilter true";
        sandbox.setup(filter).unwrap();
        let served = Arc::clone(&sandbox);
        let port = host(None, move |peer| serve(&served, peer));
        let rig = Rig::start(&identity(), &format!("--secret=KEY=a.test:{port}"));
        Self { sandbox, rig, port }
    }

    fn run(&self, text: &str) -> String {
        self.sandbox.setup(text).unwrap().trim().to_owned()
    }

    fn id(&self, name: &str) -> String {
        self.run(&format!("git rev-parse {name}"))
    }

    fn on_remote(&self, pattern: &str) -> String {
        self.run(&format!(
            "git -C ../remote.git for-each-ref --format='%(objectname)' {pattern}"
        ))
    }

    fn contents(&self, kind: &str, name: &str) -> Vec<u8> {
        self.run(&format!("git cat-file {kind} {name} >../object"));
        fs::read(self.sandbox.root().join("object")).unwrap()
    }

    /// An object as a pack has it.
    fn whole(&self, name: &str) -> Vec<u8> {
        let kind = self.run(&format!("git cat-file -t {name}"));
        let mut kinds = ["commit", "tree", "blob"].iter();
        let number = kinds.position(|known| *known == kind).unwrap() + 1;
        entry(number as u8, &[], &self.contents(&kind, name))
    }

    /// A commit as a delta that names its base by id, and copies the first word from it.
    fn delta(&self, name: &str, base: &str) -> Vec<u8> {
        let text = self.contents("commit", name);
        let mut delta = [self.contents("commit", base).len(), text.len()]
            .map(groups)
            .concat();
        delta.extend([0x90, 5]);
        for part in text[5..].chunks(100) {
            delta.push(part.len() as u8);
            delta.extend(part);
        }
        let base = ai_sandbox_git::parse_id(self.id(base)).unwrap();
        entry(7, base.as_slice(), &delta)
    }

    /// The request that moves a branch to HEAD with these objects.
    fn request(&self, old: &str, branch: &str, objects: &[Vec<u8>]) -> Vec<u8> {
        let count = (objects.len() as u32).to_be_bytes();
        let mut pack = [b"PACK\0\0\0\x02", &count[..], &objects.concat()].concat();
        fs::write(self.sandbox.root().join("pack"), &pack).unwrap();
        let sum = self.run("sha1sum <../pack | cut -c-40");
        pack.extend(ai_sandbox_git::parse_id(sum).unwrap().as_slice());
        [command(old, &self.id("HEAD"), branch), pack].concat()
    }

    fn post(&self, headers: &str, body: &[u8]) -> Peer {
        let (port, length) = (self.port, body.len());
        let mut peer = self.rig.ask(&format!(
            "POST http://a.test:{port}/remote.git/git-receive-pack HTTP/1.1\r\n\
            Connection: close\r\nContent-Length: {length}{headers}"
        ));
        peer.send(body);
        peer
    }

    /// The rules of the log's entries about pushes.
    fn logged(&self) -> Vec<String> {
        let log = fs::read_to_string(self.rig.state("log.jsonl")).unwrap_or_default();
        let entries = log.lines().flat_map(serde_json::from_str::<Value>);
        let rules = entries.map(|entry| entry["rule"].as_str().unwrap().to_owned());
        rules.filter(|rule| rule.starts_with("git.")).collect()
    }

    /// Pushes HEAD to `review`, which must take it with no save. Then the new commits must count as the sandbox's own.
    #[track_caller]
    fn assert_is_fast_forward(&self, headers: &str, request: &[u8]) {
        assert_holds(&self.post(headers, request).rest(), "ok refs/heads/review");
        let new = self.id("HEAD");
        assert_eq!(self.on_remote("refs/heads/review"), new);
        self.run("git reset -q --hard origin/review");
        let back = self.post("", &self.request(&new, "review", &[])).rest();
        assert_holds(&back, "ok refs/heads/review");
        assert_eq!(self.on_remote("refs/ai-sandbox"), "");
    }

    /// Makes commits that change no file on top of a colleague's branch, and returns its tip.
    fn add_to_review(&self, commits: usize) -> String {
        self.run(&format!(
            "git switch -q --detach origin/review
            for number in $(seq {commits}); do git commit -q --allow-empty -m $number; done"
        ));
        self.id("origin/review")
    }
}

/// A number in groups of seven bits, the lowest first.
fn groups(mut number: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 0x7f {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn entry(kind: u8, base: &[u8], contents: &[u8]) -> Vec<u8> {
    let mut header = vec![0x80 | kind << 4 | contents.len() as u8 & 0xf];
    header.extend(groups(contents.len() >> 4));
    header.extend(base);
    let mut entry = ZlibEncoder::new(header, Compression::none());
    entry.write_all(contents).unwrap();
    entry.finish().unwrap()
}

fn command(old: &str, new: &str, branch: &str) -> Vec<u8> {
    let line = format!("{old} {new} refs/heads/{branch}\0report-status side-band-64k");
    [&pktline::line(line), pktline::FLUSH].concat()
}

const GZIP: &str = "\r\nContent-Encoding: gzip";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_gzipped_push_is_judged_like_any_other() {
    let forge = Forge::start();
    let (old, main) = (forge.add_to_review(1), forge.id("origin/main"));
    let objects = [forge.whole("HEAD")];
    let to_main = gzip(&forge.request(&main, "main", &objects));
    assert_holds(&forge.post(GZIP, &to_main).rest(), "[git.push.protected]");
    let twice = forge.post(&GZIP.repeat(2), &gzip(&to_main)).rest();
    assert_holds(&twice, "[gate.unreadable]");
    assert_eq!(forge.on_remote("refs/heads/main"), main);
    forge.assert_is_fast_forward(GZIP, &gzip(&forge.request(&old, "review", &objects)));
}

#[test]
fn commands_that_inflate_without_end_are_refused() {
    let lines = pktline::line(format!("shallow {ZERO}")).repeat(200_000);
    let answer = Forge::start().post(GZIP, &gzip(&lines)).rest();
    assert_holds(&answer, "its commands take over 8 MiB");
}

#[test]
#[ignore = "takes over five seconds"]
fn a_commit_is_found_behind_more_than_the_gateway_holds_in_memory() {
    let forge = Forge::start();
    let old = forge.add_to_review(1);
    forge.run("head -c 110000000 /dev/zero >large; git add large; git commit -qm Large");
    let objects = ["HEAD", "HEAD:large", "HEAD:", "HEAD~"].map(|name| forge.whole(name));
    forge.assert_is_fast_forward("", &forge.request(&old, "review", &objects));
}

#[test]
fn a_pack_that_starts_with_all_its_commits_is_sent_on_before_it_ends() {
    let forge = Forge::start();
    let old = forge.add_to_review(0);
    forge.run("head -c 4000000 /dev/zero >large; git add large; git commit -qm Large");
    let objects = ["HEAD", "HEAD:", "HEAD:large"].map(|name| forge.whole(name));
    let (request, port) = (forge.request(&old, "review", &objects), forge.port);
    let mut peer = forge.rig.ask(&format!(
        "POST http://a.test:{port}/remote.git/git-receive-pack HTTP/1.1\r\nContent-Length: {}",
        request.len()
    ));
    let (start, rest) = request.split_at(10_000);
    peer.send(start);
    wait_until(|| forge.logged() == ["git.push.sent"]);
    assert_holds(&peer.send(rest).until("/review"), "ok refs/heads/review");
}

#[test]
fn deltas_may_come_before_their_bases() {
    let forge = Forge::start();
    let old = forge.add_to_review(3);
    let objects = [
        forge.delta("HEAD", "HEAD~"),
        forge.delta("HEAD~", "HEAD~2"),
        forge.whole("HEAD~2"),
    ];
    forge.assert_is_fast_forward("", &forge.request(&old, "review", &objects));
}

#[test]
fn a_delta_may_have_its_base_on_the_forge() {
    let forge = Forge::start();
    let old = forge.add_to_review(2);
    let objects = [
        forge.delta("HEAD", "HEAD~"),
        forge.delta("HEAD~", "origin/main"),
    ];
    forge.assert_is_fast_forward("", &forge.request(&old, "review", &objects));
}

#[test]
fn racing_saves_of_one_tip_all_succeed() {
    let forge = Forge::start();
    let old = forge.id("origin/review");
    let branches = Vec::from_iter((0..6).map(|number| format!("copy-{number}")));
    for branch in &branches {
        forge.run(&format!("git -C ../remote.git branch {branch} review"));
    }
    // The hook keeps the first save's ref locked while the others try.
    forge.run(
        r#"git switch -q --detach origin/main; cd ../remote.git; mkdir -p hooks
        printf '#!/bin/sh\nif grep -q ai-sandbox && [ $1 = prepared ]; then sleep .5; fi\n' >hooks/reference-transaction
        chmod +x hooks/reference-transaction"#,
    );
    let requests = Vec::from_iter(branches.iter().map(|it| forge.request(&old, it, &[])));
    thread::scope(|scope| {
        for request in &requests {
            scope.spawn(|| assert_holds(&forge.post("", request).rest(), "ok refs/heads/copy-"));
        }
    });
    assert_eq!(forge.on_remote("refs/ai-sandbox"), old);
}

#[test]
fn progress_arrives_and_the_push_is_on_record_while_the_forge_works() {
    let forge = Forge::start();
    let (old, root) = (forge.add_to_review(1), forge.sandbox.root());
    let hook = "echo checking; for _ in $(seq 3000); do [ -e ../go ] && exit 1; sleep .05; done";
    crate::common::script(&root.join("remote.git/hooks/pre-receive"), hook);
    let mut peer = forge.post("", &forge.request(&old, "review", &[forge.whole("HEAD")]));
    assert_holds(&peer.until("checking\n"), "checking\n");
    assert_eq!(forge.logged(), ["git.push.sent"]);
    File::create(root.join("go")).unwrap();
    assert_holds(&peer.rest(), "ng refs/heads/review");
    assert_eq!(forge.logged(), ["git.push.sent", "git.push.rejected"]);
}

#[test]
fn a_push_whose_answer_is_lost_is_logged_and_its_branch_is_the_sandboxs_own() {
    for answer in [
        "",
        "HTTP/1.1 504 Timeout\r\nContent-Length: 0\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n00",
    ] {
        let forge = Forge::start();
        forge.add_to_review(1);
        let file = forge.sandbox.root().join("answer");
        fs::write(&file, answer).unwrap();
        let request = forge.request(ZERO, "mine", &[forge.whole("HEAD")]);
        forge.post("", &request).rest();
        wait_until(|| forge.logged() == ["git.push.sent", "git.push"]);
        fs::remove_file(file).unwrap();
        let deletion = command(&forge.id("HEAD"), ZERO, "mine");
        assert_holds(&forge.post("", &deletion).rest(), "ok refs/heads/mine");
    }
}

#[test]
fn a_false_old_id_makes_no_branch_the_sandboxs_own() {
    let forge = Forge::start();
    let (theirs, file) = (forge.add_to_review(0), forge.sandbox.root().join("answer"));
    let assert_stays = |old: &str, branch: &str| {
        let answer = forge.post("", &command(old, ZERO, branch)).rest();
        assert_holds(&answer, "[git.push.delete]");
    };
    // It claims to make a branch that is there already, and no answer says otherwise.
    fs::write(&file, "HTTP/1.1 504 Timeout\r\nContent-Length: 0\r\n\r\n").unwrap();
    forge.post("", &forge.request(ZERO, "review", &[])).rest();
    fs::remove_file(file).unwrap();
    assert_stays(&theirs, "review");

    // It gives the id that it wrote, although a colleague has written since.
    let made = forge.post("", &forge.request(ZERO, "mine", &[])).rest();
    assert_holds(&made, "ok refs/heads/mine");
    forge.run("git -C ../remote.git branch -f mine main");
    assert_stays(&theirs, "mine");
}
