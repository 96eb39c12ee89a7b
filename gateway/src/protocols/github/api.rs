//! The gateway's own requests to GitHub's API: what an id stands for, where a ref is, and the making of a save.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use ai_sandbox_denylist::forge::Serves;
use ai_sandbox_evaluate::Unknown;
use ai_sandbox_git::{ObjectId, parse_id};
use hyper::Request;
use hyper::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::Result;
use crate::attempt::Attempt;
use crate::questions::{Questions, escaped, unanswered};
use crate::reply::Dialect;
use crate::site::{Kind, Site};

/// GitHub's own limit for one query.
const MAX_IDS: usize = 100;
const NODES: &str = "query($ids: [ID!]!) { nodes(ids: $ids) {
    ... on Repository { nameWithOwner }
    ... on RepositoryNode { repository { nameWithOwner } }
    ... on CheckSuite { repository { nameWithOwner } }
    ... on IssueComment { repository { nameWithOwner } }
    ... on Label { repository { nameWithOwner } }
    ... on PullRequestReviewThread { repository { nameWithOwner } }
    ... on Release { repository { nameWithOwner } }
    ... on DiscussionComment { discussion { repository { nameWithOwner } } }
    ... on Ref { prefix name target { oid } repository { nameWithOwner } }
    ... on Issue { number }
    ... on PullRequest { number headRefName headRefOid headRepository { nameWithOwner } }
} }";

/// The questions about one request.
pub(super) struct Api<'a> {
    questions: Questions<'a>,
    /// Whether the site is an Enterprise Server, which has the API below a path.
    is_server: bool,
    nodes: RefCell<BTreeMap<String, Value>>,
}

impl<'a> Api<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        let site = answering_site(attempt);
        Self {
            is_server: matches!(site.kind, Kind::Forge(_, Serves::Everything)),
            questions: Questions::new(attempt, Dialect::Rest).at(site),
            nodes: RefCell::default(),
        }
    }

    pub fn default_branch(&self, repository: &str) -> Result<String> {
        text(
            &self.get(&format!("repos/{}", escaped(repository)))?,
            "/default_branch",
        )
    }

    pub fn has_branch(&self, repository: &str, branch: &str) -> Result<bool> {
        let (repository, name) = (escaped(repository), format!("refs/heads/{branch}"));
        let found = self.get(&format!(
            "repos/{repository}/git/matching-{}",
            escaped(&name)
        ))?;
        let Some(refs) = found.as_array() else {
            return Err(unanswered(io::Error::other("GitHub did not list its refs")));
        };
        Ok(refs.iter().any(|found| found["ref"] == name))
    }

    /// The id that the ref with this full name has.
    pub fn tip(&self, repository: &str, name: &str) -> Result<ObjectId> {
        let name = escaped(name.strip_prefix("refs/").unwrap_or(name));
        let found = self.get(&format!("repos/{}/git/ref/{name}", escaped(repository)))?;
        let id = parse_id(text(&found, "/object/sha")?);
        id.ok_or_else(|| unanswered(io::Error::other("GitHub's answer has no object id")))
    }

    /// Makes sure that the ref with this full name exists, at `id`.
    pub fn create_ref(&self, repository: &str, name: &str, id: ObjectId) -> Result<()> {
        let request = Request::post(self.path(&format!("repos/{}/git/refs", escaped(repository))));
        let body = json!({ "ref": name, "sha": id.to_string() });
        match self.json(
            request.header(CONTENT_TYPE, "application/json"),
            body.to_string(),
        ) {
            // GitHub refuses to make a ref that it has already.
            Err(_) if self.tip(repository, name).is_ok_and(|tip| tip == id) => Ok(()),
            created => created.map(drop),
        }
    }

    /// The name and the tip of each ref that has been looked up, and of the head of each such pull request.
    pub fn tips(&self) -> Vec<(String, ObjectId)> {
        let tip = |node: &Value| {
            let (name, id) = match node["headRefName"].as_str() {
                Some(head) => (format!("refs/heads/{head}"), &node["headRefOid"]),
                None => {
                    let name = [node["prefix"].as_str()?, node["name"].as_str()?].concat();
                    (name, &node["target"]["oid"])
                }
            };
            Some((name, parse_id(id.as_str()?)?))
        };
        self.nodes.borrow().values().filter_map(tip).collect()
    }

    pub fn repository_by_number(&self, number: &str) -> Result<String> {
        text(
            &self.get(&format!("repositories/{}", escaped(number)))?,
            "/full_name",
        )
    }

    /// The `OWNER/NAME` and the branch of a pull request's head.
    pub fn head_by_number(&self, repository: &str, number: &str) -> Result<(String, String)> {
        let pull_request = self.get(&format!(
            "repos/{}/pulls/{}",
            escaped(repository),
            escaped(number)
        ))?;
        Ok((
            text(&pull_request, "/head/repo/full_name")?,
            text(&pull_request, "/head/ref")?,
        ))
    }

    pub fn head_by_id(&self, id: &str) -> Result<(String, String)> {
        let node = self.node(id)?;
        Ok((
            text(&node, "/headRepository/nameWithOwner")?,
            text(&node, "/headRefName")?,
        ))
    }

    pub fn ref_name(&self, id: &str) -> Result<String> {
        let node = self.node(id)?;
        Ok(text(&node, "/prefix")? + &text(&node, "/name")?)
    }

    /// The `OWNER/NAME` of each node. One that is in no repository is an error.
    pub fn repositories_of(&self, ids: &BTreeSet<String>) -> Result<Vec<String>> {
        self.load(ids.iter().map(String::as_str).collect())?;
        let repository = |id: &String| {
            let node = self.node(id)?;
            let places = [
                "/nameWithOwner",
                "/repository/nameWithOwner",
                "/discussion/repository/nameWithOwner",
            ];
            places
                .iter()
                .find_map(|place| text(&node, place).ok())
                .ok_or(Unknown::NO_REPOSITORY_NAMED)
        };
        ids.iter().map(repository).collect()
    }

    /// The `OWNER/NAME` of the head of each node that has been looked up, if all are pull requests.
    pub fn head_repositories(&self) -> Option<Vec<String>> {
        let head = |node: &Value| text(node, "/headRepository/nameWithOwner").ok();
        self.nodes.borrow().values().map(head).collect()
    }

    /// The number of each node that has been looked up, if all are pull requests or issues.
    pub fn numbers(&self) -> Option<Vec<String>> {
        let numbers: Option<Vec<_>> = self
            .nodes
            .borrow()
            .values()
            .map(|node| Some(node["number"].as_u64()?.to_string()))
            .collect();
        numbers.filter(|numbers| !numbers.is_empty())
    }

    fn node(&self, id: &str) -> Result<Value> {
        self.load(vec![id])?;
        let node = self
            .nodes
            .borrow()
            .get(id)
            .filter(|node| !node.is_null())
            .cloned();
        node.ok_or(Unknown::Unknowable("GitHub does not know an id in it"))
    }

    fn load(&self, mut ids: Vec<&str>) -> Result<()> {
        let mut nodes = self.nodes.borrow_mut();
        ids.retain(|id| !nodes.contains_key(*id));
        if ids.is_empty() {
            return Ok(());
        }
        if nodes.len() + ids.len() > MAX_IDS {
            return Err(Unknown::Unknowable("it has more than 100 ids"));
        }
        let request = Request::post(if self.is_server {
            "/api/graphql"
        } else {
            "/graphql"
        })
        .header(CONTENT_TYPE, "application/json");
        let answer = self.json(
            request,
            json!({ "query": NODES, "variables": { "ids": ids } }).to_string(),
        )?;
        let found = answer["data"]["nodes"]
            .as_array()
            .filter(|found| found.len() == ids.len());
        let found = found.ok_or_else(|| {
            unanswered(io::Error::other(
                "GitHub did not say what its ids stand for",
            ))
        })?;
        nodes.extend(
            ids.into_iter()
                .map(str::to_owned)
                .zip(found.iter().cloned()),
        );
        Ok(())
    }

    fn get(&self, route: &str) -> Result<Value> {
        self.json(Request::get(self.path(route)), String::new())
    }

    /// The path of a REST route on this site.
    fn path(&self, route: &str) -> String {
        let root = if self.is_server { "/api/v3" } else { "" };
        format!("{root}/{route}")
    }

    fn json(&self, request: hyper::http::request::Builder, body: String) -> Result<Value> {
        let ask = || {
            Ok(serde_json::from_slice(
                self.questions.ask(request, body.into())?.whole()?,
            )?)
        };
        ask().map_err(unanswered)
    }
}

/// The site that answers questions about a request. A host for uploads answers none.
fn answering_site(attempt: &Attempt) -> Site {
    let (own, sites) = (&attempt.site, &attempt.gateway.sites);
    let other = || {
        let main = own.destination.name.strip_prefix("uploads.")?;
        let is_cloud = own.forge()?.is_cloud_site(main);
        sites.with_tls(&if is_cloud {
            format!("api.{main}")
        } else {
            main.to_owned()
        })
    };
    other().unwrap_or_else(|| Site::clone(own))
}

fn text(value: &Value, place: &str) -> Result<String> {
    let found = value.pointer(place).and_then(Value::as_str);
    found.map(str::to_owned).ok_or_else(|| {
        unanswered(io::Error::other(format!(
            "GitHub's answer has no {}",
            &place[1..]
        )))
    })
}
