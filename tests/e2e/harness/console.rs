//! Requests to the console, as a browser makes them. `tests/console` has the real browser.

use http::{Response, header::SET_COOKIE};

use super::HttpApi;

pub struct Console(pub(super) HttpApi);

impl Console {
    /// A copy that sends one more header.
    pub fn with(&self, name: &'static str, value: &str) -> Self {
        Self(self.0.with(name, value))
    }

    pub fn with_key(&self, key: &str) -> Self {
        self.with("cookie", &format!("ritmo_key={key}"))
    }

    pub async fn get(&self, path: &str) -> Response<String> {
        self.0.send("GET", path, "").await
    }

    /// A page that must be served.
    pub async fn page(&self, path: &str) -> String {
        let page = self.get(path).await;
        assert_eq!(page.status(), 200, "{path}: {}", page.body());
        page.into_body()
    }

    pub async fn post(&self, path: &str, form: &str) -> Response<String> {
        self.0.send("POST", path, form).await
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
