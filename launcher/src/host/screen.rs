//! What a command's output does to a terminal besides showing text: the modes that it sets, and the questions that it asks.

use std::collections::BTreeMap;
use std::mem::take;

use anstyle_parse::{Params, Parser, Perform};

const ESCAPE: u8 = 0x1b;
const ALTERNATE_SCREEN: u16 = 1049;
/// The modes that outlast a redrawing: the cursor's keys and visibility, the mouse, focus reports and bracketed paste.
const LASTING_MODES: [u16; 9] = [1, 25, 1000, 1002, 1003, 1004, 1006, ALTERNATE_SCREEN, 2004];

/// A reader of output, which may be cut into pieces anywhere.
#[derive(Default)]
pub(crate) struct Screen {
    parser: Parser,
    state: State,
}

#[derive(Default)]
struct State {
    /// Whether each of the lasting modes is on, if the output has said.
    modes: BTreeMap<u16, bool>,
    /// The flags of kitty's keyboard protocol, and the level of xterm's. Both are 0 while they are off.
    keyboard: u16,
    other_keys: u16,
    /// What a plain terminal would answer to the questions so far.
    replies: Vec<u8>,
    /// Whether the sequence that has just ended must not be sent twice, as a question or a notification.
    is_one_off: bool,
}

impl Screen {
    /// Reads some output. Returns what a terminal would reply to the questions that programs wait for.
    pub fn follow(&mut self, output: &[u8]) -> Vec<u8> {
        for byte in output {
            self.parser.advance(&mut self.state, *byte);
        }
        take(&mut self.state.replies)
    }

    /// Reads output that is shown a second time. Returns it without its questions, whose replies would arrive as keys.
    pub fn replay(&mut self, output: &[u8]) -> Vec<u8> {
        let (mut kept, mut sequence_start) = (Vec::with_capacity(output.len()), 0);
        self.state.is_one_off = false;
        for &byte in output {
            self.parser.advance(&mut self.state, byte);
            if take(&mut self.state.is_one_off) {
                kept.truncate(sequence_start);
                if byte != ESCAPE {
                    continue;
                }
            }
            if byte == ESCAPE {
                sequence_start = kept.len();
            }
            kept.push(byte);
        }
        self.state.replies.clear();
        kept
    }

    /// The output that puts another terminal into the same modes.
    pub fn modes(&self) -> Vec<u8> {
        let State {
            modes,
            keyboard,
            other_keys,
            ..
        } = &self.state;
        let mut text = String::new();
        for (mode, is_on) in modes {
            // On the main screen, leaving the other would move the cursor.
            if *is_on || *mode != ALTERNATE_SCREEN {
                text += &format!("\x1b[?{mode}{}", if *is_on { 'h' } else { 'l' });
            }
        }
        if *keyboard != 0 {
            text += &format!("\x1b[>{keyboard}u");
        }
        if *other_keys != 0 {
            text += &format!("\x1b[>4;{other_keys}m");
        }
        text.into()
    }

    pub fn is_alternate(&self) -> bool {
        self.state.modes.get(&ALTERNATE_SCREEN) == Some(&true)
    }
}

impl Perform for State {
    fn csi_dispatch(&mut self, parameters: &Params, marks: &[u8], _: bool, action: u8) {
        let numbers = Vec::from_iter(parameters.iter().filter_map(|parts| parts.first().copied()));
        match (marks, action, &numbers[..]) {
            (b"?", b'h' | b'l', _) => {
                for mode in numbers.iter().filter(|it| LASTING_MODES.contains(it)) {
                    self.modes.insert(*mode, action == b'h');
                }
            }
            (b">" | b"=", b'u', [flags, ..]) => self.keyboard = *flags,
            (b"<", b'u', _) => self.keyboard = 0,
            (b">", b'm', [4, rest @ ..]) => self.other_keys = rest.first().copied().unwrap_or(0),
            // The position of the cursor, and the kind of terminal.
            (b"", b'n', [6]) => self.replies.extend(b"\x1b[1;1R"),
            (b"", b'c', _) => self.replies.extend(b"\x1b[?62c"),
            _ => {}
        }
        self.is_one_off = matches!(
            (marks, action),
            (_, b'c' | b'n' | b't') | (b"?", b'u') | (b">", b'q') | ([.., b'$'], b'p')
        );
    }

    /// Only a link and a title belong to what is shown. Other commands ask for a colour, notify, or set the clipboard.
    fn osc_dispatch(&mut self, parameters: &[&[u8]], _: bool) {
        self.is_one_off = !matches!(parameters, [b"0" | b"2" | b"8", ..]);
    }

    fn unhook(&mut self) {
        self.is_one_off = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_are_found_wherever_the_output_is_cut() {
        let output = b"\x1b[?1049;2004h\x1b[?25la\x1b[>1u\x1b[?2004l\x1b[?2026h\x1b[6n";
        for cut in 0..output.len() {
            let mut screen = Screen::default();
            let replies = [screen.follow(&output[..cut]), screen.follow(&output[cut..])].concat();
            assert_eq!(replies, b"\x1b[1;1R");
            assert_eq!(screen.modes(), b"\x1b[?25l\x1b[?1049h\x1b[?2004l\x1b[>1u");
        }
    }

    #[test]
    fn a_replay_asks_nothing_and_leaves_the_clipboard_alone() {
        let output = "é\x1b[6n\x1b[1mb\x1b[c\x1b]11;?\x07c\x1b]52;c;eA==\x07\x1b[?2026$p\x1b[?ud\x1b]11;?\x1b\\e";
        let replayed = Screen::default().replay(output.as_bytes());
        assert_eq!(String::from_utf8(replayed).unwrap(), "é\x1b[1mbcd\x1b\\e");
    }
}
