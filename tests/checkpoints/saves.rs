//! A checkpoint is consistent or says what is not, and the store looks after itself.

use ai_sandbox_support::clock;

use crate::Folder;

#[test]
#[ignore = "needs python3"]
fn a_database_in_use_is_sound_or_is_named_by_the_restore() {
    let text = r#"python3 -c '
import os, random, sqlite3, subprocess, threading
def checkpoint(*words): return subprocess.run([os.environ["AI_SANDBOX"], "checkpoint", *words], capture_output=True, text=True, check=True)
db = sqlite3.connect("dev.db")
db.executescript("pragma synchronous=off; create table t(i integer primary key, k, p); create index x on t(k)")
db.executemany("insert into t values(?,?,?)", ((i, random.random(), os.urandom(200)) for i in range(5000)))
db.commit()
ids = []
saver = threading.Thread(target=lambda: ids.extend(checkpoint("save").stdout.strip() for _ in range(3)))
saver.start()
while saver.is_alive():
    db.execute("update t set k=? where i=?", (random.random(), random.randrange(5000)))
    db.commit()
db.close()
for id in ids:
    is_named = "dev.db" in checkpoint("restore", id).stderr
    print(is_named or sqlite3.connect("dev.db").execute("pragma integrity_check").fetchone() == ("ok",))'"#;
    assert_eq!(Folder::new().sh(text).succeeded(), "True\nTrue\nTrue\n");
}

#[test]
#[ignore = "needs strace"]
fn a_folder_that_is_renamed_during_a_save_is_in_it_under_its_new_name() {
    let text = r#"mkdir old; echo work >old/file; sleep 0.1
        strace -fo ../trace -P old -e trace=openat -e inject=openat:delay_enter=1s "$AI_SANDBOX" checkpoint save >../id 2>/dev/null &
        until grep -qs old ../trace; do sleep 0.01; done; mv old new; wait $!
        rm -r new; checkpoint restore $(cat ../id); grep -r work"#;
    assert_eq!(Folder::new().sh(text).succeeded(), "new/file:work\n");
}

#[test]
fn a_large_file_survives_its_deletion() {
    let text = "export AI_SANDBOX_CHECKPOINT_MIB=20; head -c 2M /dev/urandom >dense; echo start >sparse; truncate -s 2M sparse; echo end >>sparse
        state >../before; id=$(checkpoint save); rm dense; echo overwritten >sparse; checkpoint prune >/dev/null
        checkpoint restore $id; same; test $(du -k sparse | cut -f1) -lt 100";
    Folder::new().sh(text).succeeded();
}

#[test]
fn a_large_file_that_was_overwritten_is_restored_or_named() {
    let text = "export AI_SANDBOX_CHECKPOINT_MIB=20; head -c 2M /dev/urandom >dense; state >../before; id=$(checkpoint save)
        echo overwritten >dense; if checkpoint restore $id 2>../said; then same; else grep -q 'dense: .* overwritten' ../said; fi";
    Folder::new().sh(text).succeeded();
}

#[test]
fn a_damaged_object_is_not_used_again() {
    for seconds in [0, 36] {
        for (entry, damage) in [
            ("files/a/notes", "truncate -s 0"),
            ("files/a/notes", "rm"),
            ("files/a/notes", "sed -i s/precious/worthles/"),
            ("files/a/long", "truncate -s 100"),
            ("files/a", "truncate -s 0"),
        ] {
            let text = format!(
                "export {}={seconds}; mkdir a; echo precious >a/notes; seq 9000 >a/long; state >../before
                {damage} $(object checkpoints/$(checkpoint save):{entry})
                id=$(checkpoint save); rm -r a; checkpoint restore $id; same",
                clock::AHEAD
            );
            Folder::new().sh(&text).succeeded();
        }
    }
}

#[test]
fn a_damaged_checkpoint_does_not_stop_pruning() {
    for entry in ["", "^{tree}", ":files"] {
        let text = format!(
            "for _ in 1 2 3; do head -c 2M /dev/urandom >data; checkpoint save; done >../ids; state >../before
            truncate -s 0 $(object checkpoints/$(head -1 ../ids){entry})
            AI_SANDBOX_CHECKPOINT_MIB=3 checkpoint prune >/dev/null; du -sm ~ | cut -f1
            rm data; checkpoint restore $(tail -1 ../ids); same"
        );
        assert_eq!(Folder::new().sh(&text).succeeded(), "3\n", "{entry}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_store_leaves_room_on_a_small_disk_and_makes_room_for_a_save() {
    let text = "mkdir ~/.local; mount -t tmpfs -o size=4m tmpfs ~/.local
        for _ in $(seq 12); do head -c 400K /dev/urandom >data; checkpoint save >/dev/null; done
        test $(df --output=avail ~/.local | tail -1) -gt 2000; count=$(checkpoint list | wc -l); test $count -gt 2
        head -c 5M /dev/urandom >data; fails checkpoint save; test $(checkpoint list | wc -l) = $count
        head -c 3M /dev/urandom >data; state >../before; id=$(checkpoint save); rm data; checkpoint restore $id; same";
    Folder::new().with_mounts(text).succeeded();
}

#[test]
fn a_slow_save_shows_progress() {
    let text = format!("truncate -s 40M data; {}=500 checkpoint save", clock::SPEED);
    let said = Folder::new().sh(&text).stderr;
    assert!(said.contains("saving a checkpoint: "), "{said}");
}
