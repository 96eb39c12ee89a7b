//! Writes git's config files.

/// A key as git spells it, and its value.
pub(crate) type Entry = (Vec<u8>, Option<Vec<u8>>);

/// A config file with these entries, in order.
pub(crate) fn render(entries: &[Entry]) -> Vec<u8> {
    let (mut file, mut previous) = (Vec::new(), None);
    for (key, value) in entries {
        let mut parts = key.rsplitn(2, |byte| *byte == b'.');
        let name = parts.next().unwrap_or_default();
        let heading = parts.next().unwrap_or_default();
        if previous != Some(heading) {
            let mut parts = heading.splitn(2, |byte| *byte == b'.');
            file.push(b'[');
            file.extend(parts.next().unwrap_or_default());
            if let Some(subsection) = parts.next() {
                file.push(b' ');
                push_quoted(&mut file, subsection);
            }
            file.extend(b"]\n");
            previous = Some(heading);
        }
        file.push(b'\t');
        file.extend(name);
        if let Some(value) = value {
            file.extend(b" = ");
            push_quoted(&mut file, value);
        }
        file.push(b'\n');
    }
    file
}

fn push_quoted(file: &mut Vec<u8>, text: &[u8]) {
    file.push(b'"');
    for &byte in text {
        match byte {
            b'\n' => file.extend(b"\\n"),
            b'"' | b'\\' => file.extend([b'\\', byte]),
            _ => file.push(byte),
        }
    }
    file.push(b'"');
}
