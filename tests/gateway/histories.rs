//! Generated histories, in which the gateway must agree with `git rev-list` on what a push drops.

use std::fmt::Write;

use fastrand::Rng;

use crate::behind_gateway;
use crate::common::Shell;

const COMMITS: usize = 40;
const PUSHES: usize = 12;

/// A stream for `git fast-import` with forks, merges and several roots. The messages are long and alike, so that git
/// sends most commits as deltas.
fn history(rng: &mut Rng) -> String {
    let mut stream = String::new();
    for number in 1..=COMMITS {
        let message = format!("{number} {}", "much the same words as before ".repeat(30));
        let (time, length) = (1_700_000_000 + number, message.len());
        write!(stream, "commit refs/made/{number}\nmark :{number}\ncommitter A <a@example.invalid> {time} +0000\ndata {length}\n{message}\n").unwrap();
        let parents = if number == 1 {
            0
        } else {
            [0, 1, 1, 1, 1, 1, 1, 2, 2, 3][rng.usize(..10)]
        };
        for word in ["from", "merge", "merge"].into_iter().take(parents) {
            writeln!(
                stream,
                "{word} :{}",
                rng.usize(number.saturating_sub(4).max(1)..number)
            )
            .unwrap();
        }
    }
    stream
}

#[test]
#[ignore = "takes over five seconds"]
fn the_gateway_counts_the_commits_that_rev_list_does() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, pushes) = (
        number("AI_SANDBOX_DIFFERENTIAL_SEED", 1),
        number("AI_SANDBOX_DIFFERENTIAL_COMMANDS", 48),
    );
    let (mut rewrites, mut fast_forwards) = (0, 0);
    for seed in first..first + pushes / PUSHES as u64 {
        let rng = &mut Rng::with_seed(seed);
        let (sandbox, _policy) = behind_gateway(&[], "[rules]\n'git.push.rewrite' = 'block'");
        std::fs::write(sandbox.root().join("stream"), history(rng)).unwrap();
        let filter = rng.bool();
        sandbox.setup(&format!("git fast-import --quiet <../stream; git -C ../remote.git config uploadpack.allowFilter {filter}")).unwrap();
        for branch in 0..PUSHES {
            let [old, new] = [rng.usize(1..COMMITS * 2 / 3), rng.usize(1..=COMMITS)]
                .map(|number| format!("refs/made/{number}"));
            // A colleague pushes the old tip. The remote forgets all else, so that the new commits are in the pack.
            let forget = if rng.bool() {
                "git -C ../remote.git branch --list 'b*' --format='delete %(refname)' | git -C ../remote.git update-ref --stdin"
            } else {
                ""
            };
            let setup = format!(
                "{forget}\ngit push -q ../remote.git {old}:refs/heads/b{branch}; git rev-list --count {old} ^{new}"
            );
            let expected: usize = sandbox.setup(&setup).unwrap().trim().parse().unwrap();
            // So does the gateway, or an old commit could be one that this sandbox pushed earlier.
            let _ = std::fs::remove_dir_all(sandbox.root().join("../gateway/pushed"));
            let ran = sandbox.guarded(&format!("git push -f origin {new}:refs/heads/b{branch}"));
            let counted = ran.stderr.split_once("would drop ").map_or(0, |(_, rest)| {
                rest.split(' ').next().unwrap().parse().unwrap()
            });
            assert_eq!(
                (counted, ran.code == Some(0)),
                (expected, expected == 0),
                "seed {seed}, {old} to {new}: {ran:#?}"
            );
            *if expected == 0 {
                &mut fast_forwards
            } else {
                &mut rewrites
            } += 1;
        }
    }
    println!("{rewrites} rewrites and {fast_forwards} fast-forwards agree");
    assert!(rewrites > 0 && fast_forwards > 0);
}
