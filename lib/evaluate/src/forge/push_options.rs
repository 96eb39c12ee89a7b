//! The options of a push, as GitLab and Gitea read them.

/// Whether the name of one of `options` has one of these starts.
pub(crate) fn has_one_of(options: &[String], starts: &[&str]) -> bool {
    options.iter().any(|option| {
        let (name, _) = parse(option);
        starts.iter().any(|start| name.starts_with(start))
    })
}

/// The descriptions that the options give to a merge request.
pub(crate) fn descriptions(options: &[String]) -> Vec<String> {
    let mut texts = Vec::new();
    for (name, value) in options.iter().map(|option| parse(option)) {
        if name == "merge_request.description" {
            texts.push(value.replace("\\n", "\n"));
        }
    }
    texts
}

/// An option's full name and its value. GitLab trims both halves of a name, and has `mr` for `merge_request`.
fn parse(option: &str) -> (String, &str) {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let name = name.to_ascii_lowercase();
    let (group, key) = name.split_once('.').unwrap_or((&name, ""));
    let group = match group.trim() {
        "mr" => "merge_request",
        group => group,
    };
    (format!("{group}.{}", key.trim()), value)
}
