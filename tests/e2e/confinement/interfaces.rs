//! Lists the operations of each interface from its own description, and calls any of them.

use bytes::{Buf, BufMut, Bytes};
use futures_util::{StreamExt, stream};
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor, prost::Message as _};
use tonic::{
    Request, Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use crate::harness::{Launcher, Server, request};

/// The commands that run a server or work on files. `check` only shows what `Admin/Check` does.
const LOCAL_COMMANDS: &str = "up coordinator worker proxy check backup restore demo sandbox help";

pub struct Interfaces<'a> {
    pub coordinator: &'a Server,
    pub proxy: &'a Server,
    pub cli: &'a Launcher,
    /// A `/metrics` that asks for a key.
    pub metrics_url: String,
}

/// An operation, and the input that names an account to it if that is all it needs.
pub type Listed = (String, Option<&'static str>);

fn methods() -> Vec<MethodDescriptor> {
    let pool = DescriptorPool::decode(ritmo_proto::DESCRIPTORS).unwrap();
    pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect()
}

fn name_of(method: &MethodDescriptor) -> String {
    format!("{}/{}", method.parent_service().name(), method.name())
}

impl Interfaces<'_> {
    pub async fn operations(&self) -> Vec<Listed> {
        let mut all = Vec::from_iter(methods().iter().map(|method| {
            let by_name = method.input().get_field_by_name("account");
            (format!("grpc {}", name_of(method)), by_name.map(|_| r#"account: "{account}""#))
        }));
        let spec = self.proxy.http_api().get("/openapi.json").await.1;
        for (path, item) in spec["paths"].as_object().unwrap() {
            let named = |method: &String| format!("http {} {path}", method.to_uppercase());
            let methods = item.as_object().unwrap().keys();
            all.extend(methods.map(|it| (named(it), path.contains("{account}").then_some(""))));
        }
        all.extend(ritmo_api::console_routes().map(|(method, path)| {
            let by_name = method == http::Method::GET && path.contains("{account}");
            (format!("console {method} {path}"), by_name.then_some(""))
        }));
        for command in self.commands(&[]).await {
            let below = self.commands(&[&command]).await;
            all.extend(below.is_empty().then(|| (format!("cli {command}"), None)));
            all.extend(below.iter().map(|below| (format!("cli {command} {below}"), None)));
        }
        all
    }

    async fn commands(&self, under: &[&str]) -> Vec<String> {
        let help = self.cli.run(&[under, &["--help"]].concat()).await.success();
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        let is_local = |name: &&str| LOCAL_COMMANDS.split(' ').any(|local| local == *name);
        names.filter(|name| !is_local(name)).map(String::from).collect()
    }

    /// All that the answer says, or all that the refusal does.
    pub async fn call(&self, operation: &str, input: &str, key: &str) -> Result<String, String> {
        let (interface, operation) = operation.split_once(' ').unwrap();
        let (method, path) = operation.split_once(' ').unwrap_or_default();
        let head = http::Request::builder().method(method);
        let bearer = format!("Bearer {key}");
        let (query, body) = match input.starts_with('?') {
            true => input.split_once(' ').unwrap_or((input, "")),
            false => ("", input),
        };
        let url = format!("{}{path}{query}", self.proxy.http_api().url);
        let (head, body) = match interface {
            "grpc" => {
                return self
                    .grpc(operation, input, &bearer)
                    .await
                    .map_err(|it| format!("{} {}", it.code(), it.message()));
            }
            "cli" => {
                let words = Vec::from_iter(operation.split(' ').chain(input.split_whitespace()));
                let done = self.cli.with("client.api_key", key).run(&words).await;
                let said = done.stdout + &done.stderr;
                return if done.code == Some(0) { Ok(said) } else { Err(said) };
            }
            "http" => (head.uri(url).header("authorization", bearer), body),
            "console" => {
                let kind = if query.is_empty() { "x-www-form-urlencoded" } else { "octet-stream" };
                let head = head.header("content-type", format!("application/{kind}"));
                (head.uri(url).header("cookie", format!("ritmo_key={key}")), body)
            }
            "proxy" => {
                let (name, value) = input.split_once(' ').unwrap();
                let url = format!("{}{path}", self.proxy.url());
                (head.uri(url).header("ritmo-key", key).header(name, value), "{}")
            }
            _ => (head.uri(&self.metrics_url).header("authorization", bearer), ""),
        };
        let answer = request(head.body(body.replace("\\n", "\n")).unwrap()).await.unwrap();
        let said = format!("{} {}", answer.status(), answer.body());
        if answer.status().as_u16() < 400 { Ok(said) } else { Err(said) }
    }

    /// Of a stream, the first answer. Its caller's half stays open.
    async fn grpc(&self, operation: &str, input: &str, bearer: &str) -> Result<String, Status> {
        let method = methods().into_iter().find(|it| name_of(it) == operation).unwrap();
        let message = DynamicMessage::parse_text_format(method.input(), input).unwrap();
        let rest = stream::pending().take(method.is_client_streaming().into());
        let mut request = Request::new(stream::iter([message.encode_to_vec().into()]).chain(rest));
        request.metadata_mut().insert("authorization", bearer.parse().unwrap());
        let mut grpc = Grpc::new(self.coordinator.api().channel);
        grpc.ready().await.unwrap();
        let path = format!("/ritmo.v1.{operation}").parse().unwrap();
        let answer = grpc.streaming(request, path, Raw).await?.into_inner().message().await?;
        let answer = DynamicMessage::decode(method.output(), answer.unwrap()).unwrap().to_string();
        // Exchange refuses one ask, and not the stream.
        if answer.contains("refusal") { Err(Status::unknown(answer)) } else { Ok(answer) }
    }
}

/// Passes messages on as their bytes.
struct Raw;

impl Codec for Raw {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, into: &mut EncodeBuf) -> Result<(), Status> {
        into.put(message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}
