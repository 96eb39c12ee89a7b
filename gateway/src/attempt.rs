//! A request that waits for its verdict, and the gateway's part in enforcing that.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;
use std::sync::Arc;

use ai_sandbox_decisions::approval::{Answer, Request, Retry, Source};
use ai_sandbox_decisions::log::Opened;
use ai_sandbox_decisions::{Finding, Layer, NotSaved, Saved, Stop, enforce, today};
use ai_sandbox_denylist::Action;
use ai_sandbox_evaluate::loss::Loss;
use ai_sandbox_evaluate::{Decision, Facts, Match, Operation, RuleSet, Unknown, Verdict, decide};
use ai_sandbox_support::StateError;
use ai_sandbox_support::mask::mask_values;
use ai_sandbox_support::message::line;
use flate2::bufread::MultiGzDecoder;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use hyper::http::request::Parts;
use sha2::{Digest, Sha256};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::block_in_place;

use crate::body::{Body, Held};
use crate::caller::Caller;
use crate::context::Gateway;
use crate::limits;
use crate::site::Site;
use crate::spool::Spool;

/// The size up to which a request for approval shows a body in full, in bytes.
const MAX_SHOWN: usize = 128 << 10;
/// How much it shows of a larger one, in bytes.
const START_SHOWN: usize = 2 << 10;

/// A request to a guarded host, which has not been sent on yet.
pub(crate) struct Attempt {
    pub gateway: Arc<Gateway>,
    pub caller: Caller,
    pub site: Arc<Site>,
    pub head: Parts,
    body: RefCell<Held>,
    /// The words that say more about it than its URL does, such as the names of its mutations.
    details: RefCell<Vec<String>>,
    /// Its place among the requests that are being judged, which bounds what they all keep in memory.
    pub permit: Cell<Option<OwnedSemaphorePermit>>,
}

/// A result whose error is the refusal, which has been logged.
pub(crate) type Judged<T = ()> = Result<T, Box<Finding>>;

/// What a protocol adds to the enforcing of a verdict.
pub(crate) trait Particulars {
    /// Whether an approval is bound to the body. Otherwise the URL and the targets say all.
    fn is_bound_to_body(&self) -> bool {
        false
    }

    /// The head branch of the pull request with this number, in the repository that the request writes to.
    fn head_of(&self, _number: &str) -> Option<String> {
        None
    }

    /// Keeps on the forge what the request would drop, and returns the names of the refs that hold it.
    fn save(&self, _loss: &Loss) -> io::Result<Vec<String>> {
        Err(io::Error::other("only what a push drops can be saved"))
    }
}

/// For a protocol that adds nothing.
impl Particulars for () {}

impl Attempt {
    pub fn new(
        gateway: Arc<Gateway>,
        caller: Caller,
        site: Arc<Site>,
        request: hyper::Request<Body>,
    ) -> Self {
        let (head, body) = request.into_parts();
        Self {
            body: RefCell::new(gateway.hold(body, limits::BODY)),
            details: RefCell::default(),
            permit: Cell::default(),
            gateway,
            caller,
            site,
            head,
        }
    }

    /// The same request without its body, for work that goes on after it is sent. The permit passes to it.
    pub fn successor(&self) -> Self {
        let request = hyper::Request::from_parts(self.head.clone(), crate::body::full(""));
        let (gateway, site) = (Arc::clone(&self.gateway), Arc::clone(&self.site));
        Self {
            details: self.details.clone(),
            permit: Cell::new(self.permit.take()),
            ..Self::new(gateway, self.caller.clone(), site, request)
        }
    }

    /// The rules that match one of the request's operations.
    pub fn find(&self, operation: Operation, facts: &dyn Facts) -> Vec<Match<'_>> {
        // The policy's own rules are about command lines.
        let rules = RuleSet {
            policy: &self.gateway.policy,
            own: Vec::new(),
        };
        rules.find(operation, facts)
    }

    /// Decides on the matches and enforces that. If the request may go on, returns the messages for its client.
    pub fn enforce(
        &self,
        matches: Vec<Match>,
        particulars: &dyn Particulars,
    ) -> Judged<Vec<String>> {
        let mut verdict = decide(matches, &self.gateway.policy, today)
            .map_err(|error| self.unreadable(Unknown::Input(Rc::new(error))))?;
        enforce(&mut verdict, &Enforcer(self, particulars)).map_err(|stop| match stop {
            Stop::Refused(finding) => finding,
            Stop::Rejected(rejection) => self.unreadable(Unknown::Rejected(rejection)),
        })
    }

    /// Refuses a request that cannot be judged. Warn mode does not let it pass, since it could be anything.
    pub fn unreadable(&self, why: Unknown) -> Box<Finding> {
        let finding = unreadable(why);
        self.record(&finding, Vec::new());
        Box::new(finding)
    }

    /// Logs a finding about the request.
    pub fn record(&self, finding: &Finding, saved: Vec<String>) {
        let journal = &self.gateway.journal;
        journal.record(&self.caller, finding, self.words(), saved);
    }

    /// Logs a write, with the pull requests and issues that it has opened.
    pub fn record_write(&self, finding: &Finding, opened: Vec<Opened>) {
        let journal = &self.gateway.journal;
        journal.record_write(&self.caller, finding, self.words(), opened);
    }

    /// Sets the words that follow the URL in the log, and in a request for approval.
    pub fn describe(&self, details: Vec<String>) {
        self.details.replace(details);
    }

    /// The method in capitals, as servers that ignore its case would read it.
    pub fn method(&self) -> String {
        self.head.method.as_str().to_ascii_uppercase()
    }

    /// A reader of the body, which must be as the server will read it.
    pub fn reader(&self) -> Result<RefMut<'_, Held>, Unknown> {
        let mut encodings = self.head.headers.get_all(CONTENT_ENCODING).iter();
        if encodings.any(|name| name != "identity") {
            return Err(Unknown::Unknowable("its body is compressed"));
        }
        Ok(self.body.borrow_mut())
    }

    /// A reader of a body that may be long or gzipped. What it has read waits on disk, to be sent on as it came.
    pub fn long_reader(&self) -> Result<Box<dyn BufRead + '_>, Unknown> {
        let encodings = Vec::from_iter(self.head.headers.get_all(CONTENT_ENCODING));
        let is_gzipped = matches!(encodings[..], [name] if name == "gzip" || name == "x-gzip");
        let mut held = if is_gzipped {
            self.body.borrow_mut()
        } else {
            self.reader()?
        };
        let Gateway { state, memory, .. } = &*self.gateway;
        held.spool_to(Spool::new(state.path(""), memory.share_of_disk()));
        if is_gzipped {
            return Ok(Box::new(BufReader::new(MultiGzDecoder::new(Lent(held)))));
        }
        Ok(Box::new(Lent(held)))
    }

    /// The whole body, which must be as the server will read it.
    pub fn whole_body(&self) -> Result<Ref<'_, [u8]>, Unknown> {
        if let Err(error) = self.reader()?.whole() {
            return Err(Unknown::Malformed {
                what: "its body",
                why: error.to_string(),
            });
        }
        Ok(Ref::map(self.body.borrow(), Held::kept))
    }

    /// Takes out the body from its start, with whatever has been read of it.
    pub fn take_body(&self) -> Body {
        let empty = self.gateway.hold(crate::body::full(""), 0);
        self.body.replace(empty).into_body()
    }

    /// The whole URL.
    fn url(&self) -> String {
        let target = self.head.uri.path_and_query();
        self.site.url(target.map_or("/", |it| it.as_str()))
    }

    /// The method, the URL without its query, and any details.
    fn words(&self) -> Vec<String> {
        let url = self.site.url(self.head.uri.path());
        let mut words = vec![self.head.method.to_string(), url];
        words.extend_from_slice(&self.details.borrow());
        words
    }
}

pub(crate) fn has_body(head: &Parts) -> bool {
    let length = head.headers.get(CONTENT_LENGTH);
    length.is_some_and(|length| length != "0") || head.headers.contains_key(TRANSFER_ENCODING)
}

/// The refusal of a request that cannot be judged.
pub(crate) fn unreadable(why: Unknown) -> Finding {
    Finding::of(&Decision {
        action: Action::Block,
        matched: Match::unreadable_request("this request", why),
        leave: None,
        is_final: false,
    })
}

/// An attempt's body, as a reader that can be handed on.
struct Lent<'a>(RefMut<'a, Held>);

impl Read for Lent<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl BufRead for Lent<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}

struct Enforcer<'a>(&'a Attempt, &'a dyn Particulars);

impl Layer for Enforcer<'_> {
    fn ask(&self, verdict: &Verdict) -> Result<Option<Answer>, StateError> {
        let Self(attempt, particulars) = self;
        let mut words = attempt.words();
        words.extend(attempt.head.uri.query().map(|query| format!("?{query}")));
        let mut is_whole = words.iter().all(|word| mask_values(word.as_ref()) == *word);
        let mut words = Vec::from_iter(words.iter().map(|word| mask_values(word.as_ref())));
        let (mut digest, mut has_body) = (Vec::new(), has_body(&attempt.head));
        if particulars.is_bound_to_body() {
            let mut held = attempt.body.borrow_mut();
            let Ok(body) = held.whole() else {
                return Ok(None);
            };
            let shown = shown(body);
            (digest, has_body) = (Sha256::digest(body).to_vec(), !body.is_empty());
            is_whole &= shown.concat().as_bytes() == body;
            words.extend(shown);
        } else {
            is_whole &= !has_body;
        }
        let url = attempt.url();
        let mut retry = None;
        if let Some(repository) = url.strip_suffix("/git-receive-pack") {
            let url = repository.to_owned();
            retry = Some(Retry::Push { url });
        } else if is_whole {
            let kind = attempt.head.headers.get(CONTENT_TYPE);
            retry = Some(Retry::Http {
                url,
                content_type: kind.and_then(|it| it.to_str().ok()).map(str::to_owned),
                has_body,
            });
        }
        let exact = [attempt.head.uri.to_string().into_bytes(), digest];
        let request = Request::new(Source::Gateway, verdict, words, exact, retry);
        let (approvals, sandbox) = (&attempt.gateway.approvals, attempt.caller.name());
        let head_of = |number: &str| particulars.head_of(number);
        block_in_place(|| approvals.ask_on_forge(&request, sandbox, head_of)).map(Some)
    }

    fn save(&self, loss: &Loss, _: &str) -> Result<Saved, NotSaved> {
        match self.1.save(loss) {
            Ok(names) => Ok(Saved {
                command: "git fetch origin".to_owned(),
                names,
            }),
            Err(cause) => Err(NotSaved {
                cause: line(cause.to_string()),
                action: Action::Block,
                instead: Some("push to a new branch, and tell the user"),
            }),
        }
    }

    fn log(&self, finding: &Finding, saved: Vec<String>) {
        self.0.record(finding, saved);
    }
}

/// A body as words for a person to read: all of it if it is text of a readable size.
fn shown(body: &[u8]) -> Vec<String> {
    let size = body.len();
    match str::from_utf8(body) {
        Ok("") => Vec::new(),
        Ok(text) if size <= MAX_SHOWN => vec![mask_values(text.as_ref())],
        Ok(text) => {
            let start = &text[..text.floor_char_boundary(START_SHOWN)];
            let left_out = format!("(and {} more bytes)", size - start.len());
            vec![mask_values(start.as_ref()), left_out]
        }
        Err(_) => vec![format!("({size} bytes that are not text)")],
    }
}
