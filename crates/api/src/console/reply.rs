//! What a page or a form answers, and the headers that every answer has.

use axum::response::{Html, IntoResponse, Redirect, Response};
use http::{
    HeaderValue,
    header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY, SET_COOKIE},
};
use maud::{Markup, html};

use super::{cookies, frame, visit::Visit, words::faults};
use crate::problem::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub type Answer = Result<Reply, Problem>;

pub enum Reply {
    Page {
        title: String,
        body: Markup,
    },
    /// For the script to put into the page that posted a file.
    Part(Markup),
    /// Goes to another page, which shows the notice unless that is empty.
    Go {
        to: String,
        notice: String,
    },
    /// Also signs in with this key, or out with an empty one.
    WithKey(String, Box<Reply>),
    File(Response),
}

impl Reply {
    pub fn page(title: impl Into<String>, body: Markup) -> Self {
        Self::Page { title: title.into(), body }
    }

    pub fn go(to: impl Into<String>, notice: impl Into<String>) -> Self {
        Self::Go { to: to.into(), notice: notice.into() }
    }

    pub fn with_key(self, key: &str) -> Self {
        Self::WithKey(key.into(), self.into())
    }

    /// A `problem` stands above the rest, and gives the status.
    pub fn send(self, v: &Visit, problem: Option<&Problem>) -> Response {
        let alert = html! { @if let Some(problem) = problem { (faults::alert(v, problem)) } };
        let (mut response, cookie) = match self {
            Self::Page { title, body } => {
                // Another tab's refresh must not use the notice up.
                let notice = cookies::read(&v.headers, cookies::NOTICE).filter(|_| !v.is_live);
                let page = frame::page(v, &title, notice.as_deref(), alert, body);
                (Html(page.0).into_response(), notice.map(|_| (cookies::NOTICE, String::new())))
            }
            Self::Part(part) => (Html(alert.0 + &part.0).into_response(), None),
            Self::Go { to, notice } => {
                // The script would follow a redirect itself, and use the notice up.
                let response = match v.is_upload {
                    true => [("ritmo-go", to)].into_response(),
                    false => Redirect::to(&to).into_response(),
                };
                (response, (!notice.is_empty()).then_some((cookies::NOTICE, notice)))
            }
            Self::WithKey(key, reply) => (reply.send(v, problem), Some((cookies::KEY, key))),
            Self::File(response) => (response, None),
        };
        if let Some(problem) = problem {
            *response.status_mut() = problem.status();
        }
        let headers = response.headers_mut();
        if let Some(set) = cookie.and_then(|it| cookies::write(it.0, &it.1, v.is_secure())) {
            headers.append(SET_COOKIE, set);
        }
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        // An address may hold a number. With no referrer at all, a form would lose its Origin.
        headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
        response
    }
}
