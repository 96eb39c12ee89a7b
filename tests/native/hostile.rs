//! A first process that breaks the link's rules. The test is that process: a stand-in for podman hands it the link.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::thread;

use crate::common::assert_holds;
use crate::project::{Project, assert_lacks};

/// It has every image, and its `run` joins the link to two named pipes.
const PODMAN: &str = r#"case $* in
    *print-policies) echo {} ;;
    image*) printf 'own {"ai-sandbox.base":"base"}\nbase {}\n' ;;
    run*) cat ~/from-test & exec cat >~/to-test ;;
esac"#;
/// yamux's type for a frame with data, and its flag for the first frame of a stream.
const DATA: u8 = 0;
const OPENS: u16 = 1;

struct FirstProcess {
    run: Child,
    input: File,
    output: File,
    /// The id of the stream that this side has opened last. Its ids are even.
    last_stream: u32,
}

impl FirstProcess {
    /// Starts a sandbox that is granted one port, and plays along until the command is to start.
    fn start(project: &mut Project, granted: u16) -> Self {
        project.write_script("~/engine/podman", PODMAN);
        project.put_on_path("engine");
        project.host("mkfifo ~/from-test ~/to-test");
        let run = format!("exec ai-sandbox run --image base --host-port {granted} -- true");
        let run = project.shell(&run).stderr(Stdio::piped()).spawn().unwrap();
        let mut first = Self {
            run,
            output: File::create(project.home.join("from-test")).unwrap(),
            input: File::open(project.home.join("to-test")).unwrap(),
            last_stream: 0,
        };
        // These replies say `Ok(0)` to `Prepare`, and `Ok(())` to `Listen`.
        for reply in [&[0, 0][..], &[0]] {
            let stream = first.await_order();
            first.send(stream, 0, &message(reply)).unwrap();
        }
        first.await_order();
        let mut rest = first.input.try_clone().unwrap();
        thread::spawn(move || io::copy(&mut rest, &mut io::sink()));
        first
    }

    /// Reads frames up to one with data, and returns its stream.
    fn await_order(&mut self) -> u32 {
        loop {
            let mut header = [0; 12];
            self.input.read_exact(&mut header).unwrap();
            let [_, stream, length] =
                [0, 4, 8].map(|at| u32::from_be_bytes(*header[at..].first_chunk().unwrap()));
            if header[1] == DATA && length > 0 {
                self.input
                    .read_exact(&mut vec![0; length as usize])
                    .unwrap();
                return stream;
            }
        }
    }

    fn send(&mut self, stream: u32, flags: u16, data: &[u8]) -> io::Result<()> {
        let length = u32::try_from(data.len()).unwrap();
        let frame = [
            &[0, DATA][..],
            &flags.to_be_bytes(),
            &stream.to_be_bytes(),
            &length.to_be_bytes(),
            data,
        ];
        self.output.write_all(&frame.concat())
    }

    fn open(&mut self, data: &[u8]) -> io::Result<()> {
        self.last_stream += 2;
        self.send(self.last_stream, OPENS, data)
    }

    /// Asks for a port of the host's loopback. Its number has seven bits in each byte.
    fn call(&mut self, port: u16) -> io::Result<()> {
        let [low, middle, high] = [0, 7, 14].map(|shift| (port >> shift) as u8 & 0x7f);
        self.open(&message(&[2, low | 0x80, middle | 0x80, high]))
    }

    /// Sends what is no frame. `run` has to end with an error of its own, and leave nothing.
    fn break_link(mut self, project: &Project) {
        let _ = self.output.write_all(&[0xff; 64]);
        drop(self.output);
        let ended = self.run.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert_eq!(ended.status.code(), Some(125), "{said}");
        assert_holds(&said, "ai-sandbox: ");
        assert_lacks(&said, "panicked");
        assert_eq!(project.sandboxes(), [""; 0]);
    }
}

fn message(encoding: &[u8]) -> Vec<u8> {
    let length = u32::try_from(encoding.len()).unwrap();
    [&length.to_be_bytes(), encoding].concat()
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn it_reaches_only_the_port_that_was_granted() {
    let mut project = Project::new();
    let ((granted, granted_port), (other, other_port)) = (listen(), listen());
    let mut first = FirstProcess::start(&mut project, granted_port);
    first.call(other_port).unwrap();
    first.call(granted_port).unwrap();
    granted.accept().unwrap();
    first.break_link(&project);
    other.set_nonblocking(true).unwrap();
    assert_eq!(other.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn it_cannot_exhaust_the_supervisors_memory() {
    let mut project = Project::new();
    let (granted, port) = listen();
    let mut first = FirstProcess::start(&mut project, port);
    let state = project.home.join(".local/state/ai-sandbox/sandboxes");
    let supervisor = state.join(&project.sandboxes()[0]).join("supervisor");
    let supervisor = fs::read_to_string(supervisor).unwrap();

    // Half a GiB in all, each stream of which claims to start with a message of 4 GiB.
    for _ in 0..2048 {
        first.open(&[0xff; 256 << 10]).unwrap();
    }
    first.call(port).unwrap();
    granted.accept().unwrap();

    let status = fs::read_to_string(format!("/proc/{}/status", supervisor.trim())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak: u32 = peak.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    assert!(peak < 256 << 10, "{peak} KiB");
    first.break_link(&project);
}
