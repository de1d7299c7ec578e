//! `ritmo check --answer`: says what a saved answer would mean, so that a rule can be written without sending.

use std::{
    fs::File,
    io::{Read, Write, stdin, stdout},
    path::{Path, PathBuf},
    process::ExitCode,
    time::SystemTime,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use ritmo_core::{headers, outcome::HttpAnswer};
use ritmo_proto::Outcome;
use serde::Serialize;

use crate::config::Config;

/// As much as a worker reads of an answer.
const ANSWER_BYTES: u64 = 1024 * 1024;

#[derive(clap::Args)]
pub struct AnswerArgs {
    /// Only say what this answer would mean: a file as `curl -i` saves it, or - for standard input
    #[arg(long, value_name = "FILE", requires = "provider")]
    answer: Option<PathBuf>,
    /// The provider whose rules read the answer
    #[arg(long, value_name = "NAME", requires = "answer")]
    provider: Option<String>,
    /// The answer's HTTP status, if the file holds only its body
    #[arg(long, requires = "answer", value_parser = clap::value_parser!(u16).range(200..600))]
    status: Option<u16>,
}

#[derive(Serialize)]
struct Explanation<'a> {
    outcome: String,
    effect: &'static str,
    rule: Option<&'a str>,
    code: Option<&'a str>,
    message_id: Option<&'a str>,
    wait_seconds: Option<f64>,
}

impl AnswerArgs {
    pub fn is_given(&self) -> bool {
        self.answer.is_some()
    }

    pub fn explain(self, config: &Config, json: bool) -> Result<ExitCode> {
        let providers = config.providers()?;
        let answers = &providers.get(&self.provider.unwrap_or_default())?.answers;
        let file = self.answer.unwrap_or_default();
        let text = read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let (saved_status, headers, body) = split(&text)?;
        let status = self.status.or(saved_status).context(
            "the answer has no status line such as `HTTP/1.1 400`; save it with `curl -i`, or pass --status",
        )?;
        let meaning = answers.read(HttpAnswer { status, headers: &headers, body: body.as_bytes() });
        let lines =
            headers.iter().filter_map(|(name, it)| Some((name.as_str(), it.to_str().ok()?)));
        let wait = headers::read(lines, SystemTime::now()).retry_after.max(meaning.wait);
        let explanation = Explanation {
            outcome: meaning.outcome.word(),
            effect: effect(meaning.outcome),
            rule: answers.rule(&meaning).map(|rule| rule.name.as_str()),
            code: Some(meaning.code.as_str()).filter(|code| !code.is_empty()),
            message_id: Some(meaning.message_id.as_str()).filter(|id| !id.is_empty()),
            wait_seconds: wait.map(|wait| wait.as_secs_f64()),
        };
        let printed = if json { serde_json::to_string(&explanation)? } else { explanation.text() };
        writeln!(stdout(), "{printed}")?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Explanation<'_> {
    fn text(&self) -> String {
        let wait = self.wait_seconds.map(|seconds| format!("{seconds} s"));
        let lines = [
            ("outcome", Some(self.outcome.as_str())),
            ("effect", Some(self.effect)),
            ("rule", self.rule.or(Some("none fits"))),
            ("code", self.code),
            ("message id", self.message_id),
            ("wait", wait.as_deref()),
        ];
        let line = |(name, value): (&str, Option<&str>)| Some(format!("{name:10}  {}", value?));
        Vec::from_iter(lines.into_iter().filter_map(line)).join("\n")
    }
}

fn effect(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Sent => "the job is sent",
        Outcome::Throttled => "sending pauses, and the job keeps its place",
        Outcome::BadToken => "the token is halted, and the job keeps its place",
        Outcome::BadAccount => "the account is halted, and the job keeps its place",
        Outcome::BadRecipient | Outcome::Rejected => "the job fails",
        Outcome::Refused => {
            "the job is tried again, and fails once the fault is seen to be its own"
        }
        _ => "the message may have arrived, so the job is unknown and is not sent again",
    }
}

/// A byte-order mark picks the encoding, as PowerShell's `>` writes UTF-16.
fn read(file: &Path) -> Result<String> {
    let source: Box<dyn Read> =
        if file == "-" { Box::new(stdin()) } else { Box::new(File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(ANSWER_BYTES).read_to_end(&mut bytes)?;
    ensure!(!bytes.starts_with(b"\x1f\x8b"), "it is compressed; save it with `curl --compressed`");
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The status, headers and body. curl also saves the heads of a `100 Continue` and of a proxy's
/// tunnel, so the last head counts.
fn split(text: &str) -> Result<(Option<u16>, HeaderMap, &str)> {
    let (mut status, mut headers, mut rest) = (None, HeaderMap::new(), text);
    while let Some(head) = rest.trim_start().strip_prefix("HTTP/") {
        let mut lines = head.split_inclusive('\n');
        let first = lines.next().unwrap_or_default();
        let code = first.split_whitespace().nth(1).and_then(|it| it.parse::<StatusCode>().ok());
        status =
            Some(code.ok_or_else(|| anyhow!("the answer's status line has no status"))?.as_u16());
        (headers, rest) = (HeaderMap::new(), &head[first.len()..]);
        for line in lines {
            rest = &rest[line.len()..];
            if line.trim().is_empty() {
                break;
            }
            let Some((name, value)) = header(line) else {
                bail!(
                    "the answer's head has a line that is no header; put an empty line before the body"
                );
            };
            headers.try_append(name, value)?;
        }
    }
    Ok((status, headers, rest))
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, HeaderValue::from_bytes(value.trim().as_bytes()).ok()?))
}
