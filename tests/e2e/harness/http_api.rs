//! Calls of the HTTP API.

use http::{Request, Response, header::CONTENT_TYPE};
use serde_json::Value;

use super::request;

#[derive(Clone)]
pub struct HttpApi {
    pub url: String,
    headers: Vec<(&'static str, String)>,
}

impl HttpApi {
    pub fn new(url: String) -> Self {
        Self { url, headers: Vec::new() }
    }

    /// A copy that sends one more header.
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut copy = self.clone();
        copy.headers.push((name, value.into()));
        copy
    }

    pub fn with_key(&self, key: &str) -> Self {
        self.with("authorization", &format!("Bearer {key}"))
    }

    pub async fn send(&self, method: &str, path: &str, body: impl ToString) -> Response<String> {
        let head = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let head = self.headers.iter().fold(head, |head, (name, value)| head.header(*name, value));
        request(head.body(body.to_string()).unwrap()).await.unwrap()
    }

    /// The status, and the body as JSON or else as a string. Every error must be a problem.
    pub async fn call(&self, method: &str, path: &str, body: impl ToString) -> (u16, Value) {
        let answer = self.send(method, path, body).await;
        let status = answer.status().as_u16();
        let body = serde_json::from_str(answer.body()).unwrap_or(Value::from(&**answer.body()));
        if status >= 400 {
            assert_eq!(answer.headers()[CONTENT_TYPE], "application/problem+json", "{body}");
            assert_eq!(body["status"], status);
        }
        (status, body)
    }

    pub async fn get(&self, path: &str) -> (u16, Value) {
        self.call("GET", path, "").await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> (u16, Value) {
        self.call("POST", path, body).await
    }
}
