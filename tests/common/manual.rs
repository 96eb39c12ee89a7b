//! The pages of the manual, and their blocks of code.

use std::fs;
use std::path::Path;

use regex::Regex;

pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Block {
    /// What follows the opening fence: the language, and what else the block needs.
    pub kind: String,
    pub text: String,
}

/// The README and each page in `docs/`, as paths from the top of the checkout.
pub fn pages() -> Vec<String> {
    let mut pages = vec!["README.md".to_owned()];
    for entry in fs::read_dir(Path::new(CHECKOUT).join("docs")).unwrap() {
        pages.push(format!("docs/{}", entry.unwrap().file_name().display()));
    }
    pages.sort();
    pages
}

pub fn read(page: &str) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(page)).unwrap()
}

pub fn blocks(page: &str) -> Vec<Block> {
    let text = read(page);
    let fenced = text.split("\n```").skip(1).step_by(2);
    let block = |fenced: &str| {
        let (kind, text) = fenced.split_once('\n').unwrap();
        Block {
            kind: kind.to_owned(),
            text: format!("{text}\n"),
        }
    };
    fenced.map(block).collect()
}

impl Block {
    /// Shell text for `sh -e`, in which a command whose comment says `exits N` has to do so.
    pub fn script(&self) -> String {
        let failing = Regex::new(r"(?m)^(.+?) +#.*\bexits (\d+).*$").unwrap();
        let checked = "status=0; $1 || status=$$?; test $$status = $2";
        failing.replace_all(&self.text, checked).into_owned()
    }
}
