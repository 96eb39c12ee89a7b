//! Reduces the many ways to write a URL's path to the segments that a server could route by.

use percent_encoding::percent_decode_str;

/// Each way in which a server could split `path`, without repeats. The first has `%2F` as a separator and dots
/// resolved. Some servers leave the dots as they are, and some split before they decode.
pub fn readings(path: &str) -> Vec<Vec<String>> {
    fn segments(path: &str) -> impl Iterator<Item = &str> {
        path.split('/').filter(|segment| !segment.is_empty())
    }
    let written: Vec<_> = segments(&decode(path)).map(str::to_owned).collect();
    let mut resolved = Vec::new();
    for segment in &written {
        match segment.as_str() {
            "." => {}
            ".." => _ = resolved.pop(),
            _ => resolved.push(segment.clone()),
        }
    }
    let mut readings = vec![resolved, written, segments(path).map(decode).collect()];
    readings.dedup();
    readings
}

/// Whether servers agree on where `path` leads: it has no dot segment, backslash or control character.
pub fn is_plain(path: &str) -> bool {
    let path = decode(path);
    !path.contains(|c: char| c == '\\' || c.is_control())
        && !path
            .split('/')
            .any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
}

pub(crate) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
