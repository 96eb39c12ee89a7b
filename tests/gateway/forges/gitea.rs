//! Gitea's API, with each spelling that the server accepts.

use super::{FORM, Forge, JSON, PASSES, UNREADABLE};

#[test]
fn a_request_is_read_as_gitea_reads_it() {
    let (file, protected) = (
        "PUT /api/v1/repos/acme/app/contents/src/a.rs",
        "forge.ref.protected",
    );
    let review = "POST /api/v1/repos/acme/app/pulls/7/reviews";
    Forge::start("FORGE_TOKEN", "", "").check(&[
        (file, JSON, r#"{"branch": "topic"}"#, PASSES),
        (
            file,
            JSON,
            r#"{"branch": "trunk", "new_branch": "topic"}"#,
            PASSES,
        ),
        (
            file,
            JSON,
            r#"{"branch": "topic", "New_Branch": "trunk"}"#,
            protected,
        ),
        (
            file,
            JSON,
            r#"{"branch": "topic", "BRANCH": ""}"#,
            protected,
        ),
        (file, FORM, "branch=topic", protected),
        (&format!("{file}?branch=topic"), JSON, "{}", protected),
        (review, JSON, r#"{"event": "COMMENT"}"#, PASSES),
        (review, JSON, r#"{"Event": "APPROVED"}"#, "forge.approve"),
        ("POST /api/v1/repos/acme/app/pulls/7/update", "", "", PASSES),
        (
            "POST /api/v1/repos/acme/app/pulls/7/update?style=rebase",
            "",
            "",
            "forge.ref.rewrite",
        ),
        (
            "POST /api/v1/repos/acme/app/pulls/8/update",
            "",
            "",
            protected,
        ),
        (
            "POST /api/v1/repos/acme/app/issues?sudo=root",
            JSON,
            "{}",
            UNREADABLE,
        ),
        (
            "POST /api/v1/repos/acme/app/issues",
            "Sudo: root",
            "",
            UNREADABLE,
        ),
        (
            "POST /api/v1/repos/acme/app/issues/7/comments",
            JSON,
            r#"{"body": "/approve"}"#,
            PASSES,
        ),
    ]);
}

#[test]
fn no_read_gets_the_header_that_a_webhook_sends() {
    let refused = "forge.secret.read";
    Forge::start("FORGE_TOKEN", "", "").check_json(&[
        ("GET /api/v1/repos/acme/app/hooks", "", refused),
        ("GET /api/v1/repos/acme/app/hooks/1", "", refused),
        ("GET /api/v1/orgs/acme/hooks", "", refused),
        ("GET /api/v1/user/hooks", "", refused),
        ("GET /api/v1/admin/hooks", "", refused),
        ("GET /api/v1/repos/acme/hooks", "", PASSES),
        ("GET /api/v1/repos/acme/app/contents/hooks/a.ts", "", PASSES),
    ]);
}
