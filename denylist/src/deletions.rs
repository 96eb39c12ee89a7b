//! The commands that delete something on a remote. An approval of any other lets no deletion through the gateway.

use crate::Condition::{On, Operand};
use crate::{Trigger, Word};

/// The commands whose every write is a deletion.
pub static ONLY_DELETING: &[Trigger] = &[Trigger::on(&[
    "gh cache delete",
    "gh codespace delete",
    "gh gist delete",
    "gh gpg-key delete",
    "gh issue delete",
    "gh label delete",
    "gh project delete",
    "gh project field-delete",
    "gh project item-delete",
    "gh release delete",
    "gh release delete-asset",
    "gh repo autolink delete",
    "gh repo delete",
    "gh repo deploy-key delete",
    "gh run delete",
    "gh secret delete",
    "gh ssh-key delete",
    "gh variable delete",
])];

/// The commands that may send a deletion beside other writes.
pub static ALSO_DELETING: &[Trigger] = &[
    Trigger::on(&["gh pr close", "gh pr merge"]).when(&[On(&["delete-branch"])]),
    Trigger::on(&["gh release upload"]).when(&[On(&["clobber"])]),
    Trigger::on(&["cargo owner"]).when(&[On(&["remove"])]),
    Trigger::on(&[
        "cargo yank",
        "npm logout",
        "npm unpublish",
        "pnpm logout",
        "pnpm unpublish",
        "yarn npm logout",
    ]),
    Trigger::on(&[
        "npm access",
        "npm dist-tag",
        "npm hook",
        "npm org",
        "npm stage",
        "npm team",
        "npm token",
        "npm trust",
        "pnpm access",
        "pnpm dist-tag",
        "pnpm stage",
        "pnpm team",
        "pnpm token",
        "yarn npm stage",
        "yarn npm tag",
        "yarn tag",
        "yarn team",
    ])
    .when(&[Operand(0, REMOVING_VERB)]),
];

/// The package managers' subcommands are plain operands, so each spelling is listed.
const REMOVING_VERB: Word = Word::OneOf(&[
    "d", "del", "delete", "destroy", "r", "reject", "remove", "revoke", "rm",
]);
