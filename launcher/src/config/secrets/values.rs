//! Which values are secrets, by their names and their shapes, and a placeholder for each that a program will accept.

use std::sync::LazyLock;

use ai_sandbox_gateway::access::{Host, is_placeholder};
use ai_sandbox_support::mask::{MASK, mask_tokens};
use regex::{Captures, Regex};

const FILLER: &str = "placeholder";
/// A JSON Web Token with an empty payload and no signature.
const EMPTY_JWT: &str = "eyJhbGciOiJub25lIn0.e30.placeholder";
/// A word of a name that is one of these makes any value a secret.
const SURE_WORDS: &str = "mnemonic pass passphrase passwd password pepper pw pwd secret secrets";
/// One of these does so unless the value is plain words, as in `SORT_KEY=name`.
const LIKELY_WORDS: &str = "auth authorization credentials key keys pat salt token tokens";
/// The shortest of those words that also counts at the end of a longer one, as in `PGPASSWORD`.
const MIN_ENDING: usize = 5;
/// A name that ends with one of these words is about a secret, or about something else that looks random.
const DESCRIBING_WORDS: &str = "address age alg algorithm arn bits checksum commit digest dir domain email enabled endpoint expiration \
    expires expiry file filename fingerprint header host id in length lifetime location method minutes mode name path policy port prefix \
    provider region revision rounds seconds sha sid size store timeout ttl type uri url user username uuid version";
/// How the variables begin that a build puts into a web page or an app, where anyone can read them.
const PUBLIC_STARTS: &str =
    "expo_public_ gatsby_ next_public_ nuxt_public_ public_ react_app_ vite_";
const PUBLIC_PARTS: &str = "anon_key public_key publishable site_key";
/// The fewest characters of a value that is a secret by its shape alone, and of one run of letters and digits in it.
const RANDOM_LENGTH: usize = 32;
const RANDOM_RUN: usize = 20;

/// The login in a URL. People leave an `@` or a slash in a password as it is.
static LOGIN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r#"://(?<user>[^/\s:"']*)(?::(?<value>[^\s"'/]*|[^\s"'@]*))?@(?<host>[^/\s:?@"',]*)"#,
    )
    .ok()
});
/// The same in the form that Go's driver for MySQL takes.
static GO_LOGIN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?<user>[\w.-]+):(?<value>\S*)@tcp\((?<host>[^:)]*)").ok());
/// A setting within a text, such as a query's `token=…` or a line of an `.npmrc`.
static SETTING: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let name = "(?i-u:token|password|passwd|pwd|secret|_auth|authident|api_?key|[_-]key|accountkey|accesskey|[?&]key|[?&]sig)";
    Regex::new(&format!(
        r#"{name}(?:["']?[ \t]*[=:][ \t]*["']?|"[ \t]+")(?<value>[^\s"',;&}}]+)"#
    ))
    .ok()
});
/// The end of a URL's path. For a webhook or a blockchain's node, that is all that it takes to log in.
static LAST_SEGMENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?:https|wss)://[^\s"']*/(?<value>[A-Za-z0-9_-]{20,})(?:[\s"',?]|/?$)"#).ok()
});
static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?<value>[A-Za-z0-9_.-]{12,})").ok());

/// What the agent gets for a variable's value, or `None` if that holds no secret.
pub(super) fn for_variable(name: &str, value: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let words = Vec::from_iter(
        name.split(['_', '-', '.'])
            .map(|word| word.trim_end_matches(|c: char| c.is_ascii_digit())),
    );
    let is_word = |word: &str, own: &str| {
        word == own || (word.ends_with(own) && (own.len() >= MIN_ENDING || word == "apikey"))
    };
    let has = |list: &str| {
        list.split(' ')
            .any(|own| words.iter().any(|word| is_word(word, own)))
    };
    let is_described = DESCRIBING_WORDS
        .split(' ')
        .any(|own| words.last() == Some(&own))
        && !name.ends_with("secret_id");
    let is_named_public = PUBLIC_STARTS
        .split(' ')
        .any(|start| name.starts_with(start))
        || PUBLIC_PARTS.split(' ').any(|part| name.contains(part));
    let is_public =
        (is_named_public && !has(SURE_WORDS) && !has("private")) || value.starts_with("pk_");
    if value.contains("PRIVATE KEY") {
        // Some programs parse the value as JSON first.
        return Some(
            if value.starts_with(['"', '{']) {
                "\"placeholder\""
            } else {
                FILLER
            }
            .to_owned(),
        );
    }
    if let Some((scheme @ ("Basic" | "Bearer"), token)) = value.split_once(' ')
        && !is_harmless(token)
    {
        return Some(format!("{scheme} {}", placeholder(token)));
    }
    if let Some((variable, default)) = value.strip_suffix('}').and_then(|it| it.split_once(":-")) {
        return Some(format!("{variable}:-{}}}", for_variable(&name, default)?));
    }
    if is_public && ["eyJ", "AIza"].iter().any(|start| value.starts_with(start)) {
        return None;
    }
    let is_opaque =
        value.len() >= 16 || (value.len() >= 8 && value.contains(|c: char| c.is_ascii_digit()));
    let is_named = has(SURE_WORDS) || (has(LIKELY_WORDS) && is_opaque);
    if !is_public
        && !is_described
        && !is_harmless(value)
        && !value.contains("://")
        && (is_named || looks_random(value))
    {
        let is_list = words.last() == Some(&"keys");
        return Some(match is_list {
            true => Vec::from_iter(value.split(',').map(placeholder)).join(","),
            false => placeholder(value),
        });
    }
    Some(in_text(value)).filter(|text| text != value)
}

/// A text with a placeholder for each password in a URL, each setting with a secret's name, and each known token.
pub(super) fn in_text(text: &str) -> String {
    let login = |found: &Captures| {
        let (user, password) = (found.name("user")?, found.name("value"));
        let is_port = |text: &str| {
            text.split_once('/')
                .is_some_and(|(start, _)| start.parse::<u16>().is_ok())
        };
        // A lone user name may be a token.
        let secret = match password.filter(|it| !it.is_empty() && !is_port(it.as_str())) {
            None if user.len() >= RANDOM_RUN => user,
            password => password?,
        };
        (!is_local(&found["host"])).then(|| secret.range())
    };
    let value = |found: &Captures| Some(found.name("value")?.range());
    let text = replace(&GO_LOGIN, &replace(&LOGIN, text, login), login);
    let setting = |found: &Captures| value(found).filter(|_| !found["value"].contains("://"));
    let key_in_path = |found: &Captures| {
        let is_key = found[0].contains("hook")
            || found["value"]
                .split(['-', '_'])
                .any(|run| is_random_run(run, RANDOM_RUN / 2));
        value(found).filter(|_| is_key)
    };
    let text = replace(&SETTING, &text, setting);
    without_tokens(&replace(&LAST_SEGMENT, &text, key_in_path))
}

/// A text with a placeholder for each token of a well-known shape.
pub(super) fn without_tokens(text: &str) -> String {
    replace(&TOKEN, text, |found| {
        let token = found.name("value")?;
        (mask_tokens(token.as_str()) != token.as_str()).then(|| token.range())
    })
}

/// Likewise for a line of a config, in which a value with no quotes goes to the line's end.
pub(super) fn in_setting(line: &str) -> String {
    if let Some((name, value)) = line.split_once('=')
        && ["password", "signingkey"]
            .iter()
            .any(|end| name.trim().to_ascii_lowercase().ends_with(end))
        && !value.trim().starts_with(['"', '\''])
        && !is_harmless(value.trim())
    {
        return format!(
            "{name}={}",
            value.replacen(value.trim(), &placeholder(value.trim()), 1)
        );
    }
    in_text(line)
}

/// Likewise for a comment, which may be a line of a key that is no longer used.
pub(super) fn in_comment(line: &str) -> String {
    match looks_random(line.trim_start_matches(['#', ' ']).trim_end()) {
        true => format!("# {FILLER}"),
        false => in_text(line),
    }
}

/// Puts a placeholder where `secret_in` finds a secret in a match. If there is no regex, nothing is left of the text.
fn replace(
    regex: &Option<Regex>,
    text: &str,
    secret_in: impl Fn(&Captures) -> Option<std::ops::Range<usize>>,
) -> String {
    let Some(regex) = regex else {
        return String::new();
    };
    let (mut replaced, mut copied) = (String::new(), 0);
    for range in regex
        .captures_iter(text)
        .filter_map(|found| secret_in(&found))
    {
        let value = &text[range.clone()];
        if !is_harmless(value) {
            replaced.extend([&text[copied..range.start], &placeholder(value)]);
            copied = range.end;
        }
    }
    replaced + &text[copied..]
}

/// Whether a login for this host is of use only on the user's machine, or among their containers.
pub(super) fn is_local(host: &str) -> bool {
    let name = Host::parse(host).map_or(host.to_owned(), |host| host.pattern);
    let is_address = name
        .parse()
        .is_ok_and(|it: std::net::Ipv4Addr| it.is_loopback() || it.is_unspecified());
    // To Symfony, `default` is the provider's own server.
    let is_dotless = !["", "default"].contains(&&*name) && !name.contains(['.', '$', '{', '[']);
    is_address || is_dotless || name.ends_with(".localhost") || host.starts_with("[::1]")
}

/// Whether a value is plainly no secret: nothing, a switch, a small number, a path, or a reference to another variable.
fn is_harmless(value: &str) -> bool {
    let is_switch = "disabled enabled false no none null off on true yes"
        .split(' ')
        .any(|own| value.eq_ignore_ascii_case(own));
    let is_name = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let is_reference = value.strip_prefix('$').is_some_and(|rest| {
        let name = rest.strip_prefix('{').map_or(rest, |inner| {
            inner.split(['}', ':']).next().unwrap_or(inner)
        });
        is_name(name) || (rest.starts_with('(') && rest.ends_with(')') && rest.contains(' '))
    });
    // base64 can start with a slash too.
    let is_path = ["./", "../", "~/"]
        .iter()
        .any(|start| value.starts_with(start))
        || (value.contains('/')
            && value
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || b"/._-".contains(&byte)));
    let is_number = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_blank = value.starts_with('<') && value.ends_with('>');
    is_switch
        || is_reference
        || is_path
        || is_number
        || is_blank
        || is_placeholder(value)
        || value.contains(FILLER)
}

/// Whether a run of letters and digits has both, and is at least that long.
fn is_random_run(run: &str, length: usize) -> bool {
    run.len() >= length
        && run.contains(|c: char| c.is_ascii_digit())
        && run.contains(|c: char| c.is_ascii_alphabetic())
}

fn looks_random(value: &str) -> bool {
    value.len() >= RANDOM_LENGTH
        && value
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/=_-.".contains(&byte))
        && value
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '+')
            .any(|run| is_random_run(run, RANDOM_RUN))
}

/// A value with the same known prefix, length and encoding, since programs check those before they start.
pub(super) fn placeholder(value: &str) -> String {
    if value.starts_with("eyJ") && value.contains('.') {
        return EMPTY_JWT.to_owned();
    }
    let masked = mask_tokens(value);
    let known = masked
        .split_once(MASK)
        .map(|(start, _)| start)
        .filter(|start| start.len() <= FILLER.len());
    let usual = ["base64:", "0x", "sk_test_", "whsec_"]
        .into_iter()
        .find(|start| value.starts_with(start));
    let start = usual.or(known).unwrap_or_default();
    let rest = value.strip_prefix(start).unwrap_or(value);
    if rest.len() < 16 {
        return format!("{start}{FILLER}");
    }
    if rest
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    {
        return start.to_owned() + &rest.replace(|c: char| c != '-', "1");
    }
    // The last digit of base64 has to have no bits to spare.
    let length = rest.trim_end_matches('=').len();
    let filled = String::from_iter(FILLER.chars().cycle().take(length.saturating_sub(1)));
    format!("{start}{filled}A{}", &rest[length..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_keeps_its_shape() {
        for (name, value, expected) in [
            ("DB_PASSWORD", "hunter2", "placeholder"),
            ("PGPASSWORD", "/Zq8", "placeholder"),
            ("INVITE_TOKEN", "$(k2m!7abc", "placeholder"),
            ("APP_KEYS", "a1b2c3d4,e5f6g7h8", "placeholder,placeholder"),
            (
                "RPC_URL",
                "https://a.example/v3/00ff00ff00ff00ff00ff",
                "https://a.example/v3/11111111111111111111",
            ),
            (
                "MAIL",
                "smtp://me@a.example:hush@default",
                "smtp://me@a.example:placeholder@default",
            ),
            (
                "APP_KEY",
                "base64:c2VjcmV0c2VjcmV0c2VjcmV0cw==",
                "base64:placeholderplaceholderplaA==",
            ),
            ("SECRET_KEY_BASE", "00ff00ff00ff00ff", "1111111111111111"),
            (
                "ANY",
                "ghp_MADEUP0000000000000000",
                "ghp_placeholderplaceholdeA",
            ),
            (
                "ANY",
                "Zq81mXc0Lw93Kd7Tt2Vb6Ny4Ha5Jf0Rs",
                "placeholderplaceholderplaceholdA",
            ),
            (
                "URL",
                "postgres://me:p@ss@db.example/a",
                "postgres://me:placeholder@db.example/a",
            ),
            (
                "DSN",
                "me:hush@tcp(db.example:3306)/a",
                "me:placeholder@tcp(db.example:3306)/a",
            ),
            (
                "DB",
                "Server=db.example;Password=hush;Pool=4",
                "Server=db.example;Password=placeholder;Pool=4",
            ),
            (
                "API_URL",
                "https://a.example/?api_key=hush&b=1",
                "https://a.example/?api_key=placeholder&b=1",
            ),
            (
                "NOTIFY",
                "https://hooks.a.example/B1/abcdefghijklmnopqrst",
                "https://hooks.a.example/B1/placeholderplaceholA",
            ),
            ("ANY", "-----BEGIN PRIVATE KEY-----\nAAAA", "placeholder"),
        ] {
            assert_eq!(
                for_variable(name, value).as_deref(),
                Some(expected),
                "{name}={value}"
            );
        }
    }

    #[test]
    fn other_settings_are_intact() {
        for (name, value) in [
            ("MAX_TOKENS", "4096"),
            ("SORT_KEY", "name"),
            ("COMPASS", "north"),
            ("DOCS", "https://a.example/how-to-set-up-the-project"),
            ("JWT_SECRET", ""),
            ("PASSWORD_MIN_LENGTH", "12"),
            ("TOKEN_URL", "https://a.example/oauth/token"),
            ("TLS_KEY", "./certificates/key.pem"),
            ("REDIS_PASSWORD", "${DB_PASSWORD}"),
            ("DATABASE_URL", "postgres://me:hush@localhost:5432/a"),
            ("DATABASE_URL", "postgres://me:hush@db/a"),
            ("MAIL_FROM", "me@a.example"),
            ("NEXT_PUBLIC_API_KEY", "pk_0123456789abcdef0123456789abcdef"),
            ("GIT_COMMIT", "0123456789abcdef0123456789abcdef01234567"),
        ] {
            assert_eq!(for_variable(name, value), None, "{name}={value}");
        }
    }
}
