//! A command on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::common::{assert_holds, wait_until};
use crate::processes::kill_descendant;
use crate::project::{Project, assert_lacks};

const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";
const MOUSE_OFF: &str = "\x1b[?1000l";
const SHOW_CURSOR: &str = "\x1b[?25h";
/// What an agent asks a terminal and waits for: the cursor's position, and the terminal's kind.
const REPLIES: [(&str, &str); 2] = [("\x1b[6n", "\x1b[1;1R"), ("\x1b[c", "\x1b[?62c")];
/// How long a test waits for some text before it gives up.
const PATIENCE: Duration = Duration::from_secs(180);

/// The user's terminal, of 24 rows and 80 columns, with a `run` in its foreground.
pub struct Terminal {
    emulator: File,
    run: Child,
}

impl Terminal {
    /// With no network, there is nothing to ask about first.
    fn start(project: &Project, text: &str) -> Self {
        Self::with_options(project, "--network none", text)
    }

    pub fn with_options(project: &Project, options: &str, text: &str) -> Self {
        let mut run = project.shell(&format!(
            r#"exec setsid --ctty ai-sandbox run --engine native {options} -- sh -ec "$0""#
        ));
        run.arg(text);
        Self::open(run)
    }

    /// Starts `run` with no option, for a command that the shell splits into words.
    pub fn with_command(project: &Project, command: &str) -> Self {
        Self::open(project.shell(&format!("exec setsid --ctty ai-sandbox run -- {command}")))
    }

    /// Starts shell text of the user's own.
    pub fn with_shell(project: &Project, text: &str) -> Self {
        let mut shell = project.shell(r#"exec setsid --ctty sh -ec "$0""#);
        shell.arg(text);
        Self::open(shell)
    }

    fn open(mut run: Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let emulator = File::from(openpt(flags).unwrap());
        unlockpt(&emulator).unwrap();
        resize(&emulator, 24, 80);
        let device = || ioctl_tiocgptpeer(&emulator, flags).unwrap();
        run.stdin(device()).stdout(device()).stderr(device());
        let run = run.spawn().unwrap();
        Self { emulator, run }
    }

    pub fn press(&mut self, keys: &str) {
        self.emulator.write_all(keys.as_bytes()).unwrap();
    }

    /// What appears up to and including `end`, or until the terminal closes. The test fails if neither ever happens.
    #[track_caller]
    pub fn until(&mut self, end: &str) -> String {
        let (mut shown, mut byte) = (Vec::new(), [0]);
        let start = Instant::now();
        while !shown.ends_with(end.as_bytes()) {
            assert!(
                start.elapsed() < PATIENCE,
                "{end:?} never came after:\n{:?}",
                String::from_utf8_lossy(&shown)
            );
            if !self.has_output() {
                continue;
            }
            if self.emulator.read_exact(&mut byte).is_err() {
                break;
            }
            shown.extend(byte);
            for (query, reply) in REPLIES {
                if shown.ends_with(query.as_bytes()) {
                    self.press(reply);
                }
            }
        }
        String::from_utf8_lossy(&shown).into_owned()
    }

    /// Whether a read would return at once. It waits up to a second for that.
    fn has_output(&self) -> bool {
        let second = Timespec {
            tv_sec: 1,
            tv_nsec: 0,
        };
        let mut watched = [PollFd::new(&self.emulator, PollFlags::IN)];
        poll(&mut watched, Some(&second)) == Ok(1)
    }

    #[track_caller]
    pub fn rest(&mut self) -> String {
        self.until("\0no such end")
    }

    pub fn echoes(&self) -> bool {
        tcgetattr(&self.emulator)
            .unwrap()
            .local_modes
            .contains(LocalModes::ECHO)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.run.kill().and_then(|()| self.run.wait());
    }
}

fn resize(emulator: &File, ws_row: u16, ws_col: u16) {
    tcsetwinsize(
        emulator,
        Winsize {
            ws_row,
            ws_col,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
    )
    .unwrap();
}

#[test]
fn every_key_reaches_the_agent() {
    let project = Project::new();
    let mut terminal = Terminal::start(
        &project,
        "stty raw -echo; echo ready; timeout --foreground 60 head -c 256 >keys",
    );
    assert_holds(&terminal.until("ready"), "ready");
    let keys = Vec::from_iter(0..=u8::MAX);
    terminal.emulator.write_all(&keys).unwrap();
    terminal.rest();
    assert_eq!(std::fs::read(project.folder.join("keys")).unwrap(), keys);
}

#[test]
fn the_window_size_follows() {
    let project = Project::new();
    let text = r#"first=$(stty size)
        trap 'test "$(stty size)" = "$first" || { stty size; exit; }' WINCH
        echo $first
        for tick in $(seq 1200); do sleep 0.05; done"#;
    let mut terminal = Terminal::start(&project, text);
    assert_eq!(terminal.until("\n"), "24 80\r\n");
    resize(&terminal.emulator, 50, 132);
    assert_eq!(terminal.until("\n"), "50 132\r\n");
}

#[test]
fn an_unknown_terminal_gets_a_known_one() {
    let mut project = Project::new();
    for (outside, inside) in [("made-up", "xterm-256color\r\n"), ("dumb", "dumb\r\n")] {
        project.set("TERM", outside);
        assert_eq!(Terminal::start(&project, "echo $TERM").rest(), inside);
    }
}

#[test]
fn the_screen_is_reset_when_the_agent_is_killed() {
    let project = Project::new();
    let mut terminal = Terminal::start(
        &project,
        r"printf '\033[?1049h\033[?1000h\033[?25l'; kill -KILL $$",
    );
    let shown = terminal.rest();
    for sequence in [LEAVE_ALTERNATE_SCREEN, MOUSE_OFF, SHOW_CURSOR] {
        assert_holds(&shown, sequence);
    }
    assert_eq!(terminal.run.wait().unwrap().code(), Some(137));
    assert!(terminal.echoes());
}

#[test]
fn the_screen_is_reset_when_the_supervisor_is_killed() {
    let project = Project::new();
    let mut terminal = Terminal::start(&project, r"printf '\033[?1049hready'; sleep 600");
    terminal.until("ready");
    wait_until(|| !terminal.echoes());
    assert!(kill_descendant(terminal.run.id(), "supervise"));
    assert_holds(&terminal.rest(), LEAVE_ALTERNATE_SCREEN);
    assert!(terminal.echoes());
}

#[test]
fn a_command_that_ends_in_order_leaves_the_screen_alone() {
    let shown = Terminal::start(&Project::new(), "echo done").rest();
    assert_holds(&shown, "done");
    assert_lacks(&shown, "\x1b");
}
