//! Requests to the console, as a browser makes them. `tests/console` has the real browser.

use http::{Request, Response, header::SET_COOKIE};

use super::request;

#[derive(Clone)]
pub struct Console {
    url: String,
    headers: Vec<(&'static str, String)>,
}

impl Console {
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
        self.with("cookie", &format!("ritmo_key={key}"))
    }

    pub async fn call(&self, method: &str, path: &str, body: &str) -> Response<String> {
        let head = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let head = self.headers.iter().fold(head, |head, (name, value)| head.header(*name, value));
        request(head.body(body.into()).unwrap()).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Response<String> {
        self.call("GET", path, "").await
    }

    /// A page that must be served.
    pub async fn page(&self, path: &str) -> String {
        let page = self.get(path).await;
        assert_eq!(page.status(), 200, "{path}: {}", page.body());
        page.into_body()
    }

    pub async fn post(&self, path: &str, form: &str) -> Response<String> {
        self.call("POST", path, form).await
    }

    pub async fn upload(&self, path: &str, file: &str) -> Response<String> {
        self.with("content-type", "application/octet-stream").post(path, file).await
    }
}

/// The `Set-Cookie` line for the key.
pub fn key_cookie(answer: &Response<String>) -> Option<&str> {
    let mut lines = answer.headers().get_all(SET_COOKIE).iter().map(|it| it.to_str().unwrap());
    lines.find(|line| line.starts_with("ritmo_key="))
}
