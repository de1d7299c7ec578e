//! A provider that gives the answers which the sandbox has no marker for.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

/// Lasts as long as the test's runtime.
pub struct Scripted {
    address: SocketAddr,
    sends: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    /// `script` is given the bodies of all sends so far, the present one last. A GET gets a 200.
    pub async fn start(
        script: impl Fn(&[String]) -> Response<String> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Self { address: listener.local_addr().unwrap(), sends: Arc::default() };
        let (sends, script) = (provider.sends.clone(), Arc::new(script));
        let answer = move |request: Request<Incoming>| {
            let (sends, script) = (sends.clone(), script.clone());
            async move {
                if request.method() == Method::GET {
                    return Ok::<_, Infallible>(reply(200, "{}"));
                }
                let body = request.into_body().collect().await.unwrap().to_bytes();
                let mut sends = sends.lock().unwrap();
                sends.push(String::from_utf8_lossy(&body).into_owned());
                Ok(script(&sends))
            }
        };
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let service = service_fn(answer.clone());
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        provider
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The bodies of the sends so far.
    pub fn sends(&self) -> Vec<String> {
        self.sends.lock().unwrap().clone()
    }
}

pub fn reply(status: u16, body: impl Into<String>) -> Response<String> {
    Response::builder().status(status).body(body.into()).unwrap()
}
