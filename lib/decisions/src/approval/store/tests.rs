use ai_sandbox_denylist::Target;
use ai_sandbox_evaluate::Act::{self, Change, Delete};

use super::*;
use crate::targets::Refusal;

fn push(source: Source, repository: &str, commit: &str) -> Request {
    let target = Target {
        repository: Some(repository.to_owned()),
        reference: Some("refs/heads/main".to_owned()),
        new: Some(commit.to_owned()),
        ..Target::default()
    };
    let refusals = vec![Refusal {
        rule: "git.push.protected".to_owned(),
        targets: vec![target],
        unlisted: 0,
    }];
    Request {
        retry: None,
        source,
        words: Vec::new(),
        refusals,
        acts: [Change].into(),
        digest: String::new(),
    }
}

fn granted(request: &Request) -> (Store, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::in_folder(folder.path());
    let Answer::Waiting(id) = store.ask(request, None).unwrap() else {
        panic!("it was never approved")
    };
    store.approve(&id).unwrap().unwrap();
    (store, folder)
}

fn passes(store: &Store, request: &Request) -> bool {
    matches!(store.ask(request, None).unwrap(), Answer::Granted(_))
}

#[test]
fn a_grant_passes_each_layer_once_and_only_for_its_own_target() {
    let (shim, wire) = (
        push(Source::Shim, "h/A/b", "1"),
        push(Source::Gateway, "h/a/b", "1"),
    );
    let (store, _folder) = granted(&shim);
    for other in [
        push(Source::Shim, "h/A/b", "2"),
        push(Source::Gateway, "h/a/b", "2"),
        push(Source::Gateway, "h/a/c", "1"),
    ] {
        assert!(!passes(&store, &other), "{other}");
    }
    assert_eq!(
        [&shim, &shim, &wire, &wire].map(|request| passes(&store, request)),
        [true, false, true, false]
    );
}

/// A request under one rule. `target` has the parts of its one target, as `name=value` words.
fn request(source: Source, acts: &[Act], target: &str) -> Request {
    let parts = target.split(' ').filter_map(|part| part.split_once('='));
    let target = serde_json::from_value(serde_json::Value::from_iter(parts)).unwrap();
    Request {
        retry: None,
        source,
        words: Vec::new(),
        refusals: vec![Refusal::new("any", vec![target])],
        acts: acts.iter().copied().collect(),
        digest: String::new(),
    }
}

/// Whether the approval of a command lets a request through, on a forge where pull request 9 is from `fix`.
fn covers(acts: &[Act], granted_target: &str, act: Act, wire_target: &str) -> bool {
    let (store, _folder) = granted(&request(Source::Shim, acts, granted_target));
    let head_of = |number: &str| (number == "9").then(|| "fix".to_owned());
    let answer = store.ask_on_forge(
        &request(Source::Gateway, &[act], wire_target),
        None,
        head_of,
    );
    matches!(answer.unwrap(), Answer::Granted(_))
}

#[test]
fn a_pass_is_never_for_more_than_the_person_saw() {
    let (repository, both) = ("repository=r", &[Change, Delete]);
    assert!(covers(&[Change], repository, Change, repository));
    assert!(!covers(&[Change], repository, Delete, repository));
    assert!(!covers(&[Delete], repository, Change, repository));
    assert!(!covers(&[Change], "", Change, repository));
    assert!(!covers(
        &[Change],
        repository,
        Change,
        "repository=r number=9"
    ));
    assert!(!covers(
        both,
        repository,
        Delete,
        "repository=r ref=refs/heads/b"
    ));
    assert!(covers(
        both,
        "package=a version=1",
        Delete,
        "package=a version=1"
    ));
    assert!(covers(both, "package=a version=1", Change, "package=a"));
    assert!(!covers(both, "package=a version=1", Delete, "package=a"));
}

#[test]
fn a_pull_request_is_the_same_by_its_number_and_by_its_head() {
    let both = &[Change, Delete];
    for named in ["repository=r number=9", "repository=r head=fix"] {
        assert!(covers(both, named, Change, "repository=r number=9"));
        assert!(covers(
            both,
            named,
            Delete,
            "repository=r ref=refs/heads/fix"
        ));
        assert!(!covers(
            both,
            named,
            Change,
            "repository=r ref=refs/heads/fix"
        ));
        assert!(!covers(both, named, Change, "repository=r number=8"));
        assert!(!covers(both, named, Change, "repository=s number=9"));
        assert!(!covers(both, named, Change, "repository=r"));
        assert!(!covers(
            both,
            named,
            Delete,
            "repository=r ref=refs/heads/other"
        ));
        assert!(!covers(
            both,
            named,
            Delete,
            "repository=r ref=refs/tags/fix"
        ));
    }
}

#[test]
fn a_grant_expires() {
    let request = push(Source::Shim, "h/a/b", "1");
    for (age, holds) in [
        (GRANT_TIME.as_secs() - 60, true),
        (GRANT_TIME.as_secs(), false),
    ] {
        let (store, _folder) = granted(&request);
        store
            .update(|contents| contents.grants[0].time -= age)
            .unwrap();
        assert_eq!(passes(&store, &request), holds);
    }
}

#[test]
fn a_flood_of_requests_displaces_no_grant_and_none_under_another_rule() {
    let (approved, waits) = (
        push(Source::Gateway, "h/a/b", "1"),
        push(Source::Gateway, "h/a/b", "2"),
    );
    let (store, _folder) = granted(&approved);
    let answer = store.ask(&waits, None).unwrap();
    (0..50).for_each(|number| {
        assert!(!passes(
            &store,
            &Request::for_host(&format!("{number}.test:443"))
        ))
    });
    assert_eq!(store.waiting().unwrap().len(), MAX_WAITING + 1);
    assert_eq!(store.ask(&waits, None).unwrap(), answer);
    assert!(passes(&store, &approved));
}
