//! The fields of a caller's request, wherever it puts them, for scopes to find their keys in.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream;
use http::{Request, header::CONTENT_TYPE};
use serde_json::{Map, Value};

/// Those of its query, under those of its JSON body or its form.
pub(crate) async fn of(request: &Request<Bytes>) -> Value {
    let (body, query) = (request.body(), request.uri().query().unwrap_or_default());
    let kind = request.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let kind = kind.unwrap_or_default();
    let is_form = || kind.to_ascii_lowercase().starts_with("application/x-www-form-urlencoded");
    // curl calls any body a form, so what reads as JSON is taken for it.
    let mut fields = match serde_json::from_slice(body) {
        Ok(Value::Object(fields)) => fields,
        Ok(list @ Value::Array(_)) => return list,
        _ if is_form() => url_encoded(body).collect(),
        _ => multipart(kind, body).await,
    };
    for (name, value) in url_encoded(query.as_bytes()) {
        fields.entry(name).or_insert(value);
    }
    Value::Object(fields)
}

fn url_encoded(form: &[u8]) -> impl Iterator<Item = (String, Value)> {
    form_urlencoded::parse(form).map(|(name, value)| (name.into_owned(), value.into()))
}

/// The parts that are no files, up to the first fault. The provider judges the rest.
async fn multipart(kind: &str, body: &Bytes) -> Map<String, Value> {
    let mut fields = Map::new();
    let Ok(boundary) = multer::parse_boundary(kind) else { return fields };
    let mut parts =
        multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body.clone())]), boundary);
    while let Ok(Some(part)) = parts.next_field().await {
        let name = part.name().filter(|_| part.file_name().is_none()).map(str::to_owned);
        if let Some(name) = name
            && let Ok(text) = part.text().await
        {
            fields.insert(name, text.into());
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_field_is_found_in_any_kind_of_body_and_in_the_query() {
        let file = b"--b\r\ncontent-disposition: form-data; name=\"photo\"; filename=\"a.png\"\r\n\r\n\xff\r\n--a\r\n";
        let field = b"--b\r\nContent-Disposition: form-data; name=chat\r\nContent-Type: text/plain\r\n\r\n-55\r\n";
        let whole = [&file[..], field, b"--b--\r\n"].concat();
        let cut = [&field[..], file].concat();
        for (query, kind, body) in [
            ("", "application/x-www-form-urlencoded", &br#"{"chat": "-55"}"#[..]),
            ("", "Application/X-WWW-Form-Urlencoded; charset=utf-8", b"chat=%2D55"),
            ("?chat=-55", "application/json", b"{}"),
            ("?chat=1", "multipart/form-data; boundary=b", &whole),
            ("", r#"Multipart/Form-Data; charset=utf-8; boundary="b""#, &cut),
            ("?chat=-55", "multipart/form-data; boundary=c", &whole),
            ("?chat=-55", "multipart/form-data", &whole),
        ] {
            let head = Request::post(format!("/send{query}")).header(CONTENT_TYPE, kind);
            let request = head.body(Bytes::copy_from_slice(body)).unwrap();
            assert_eq!(of(&request).await, json!({ "chat": "-55" }), "{query} {kind}");
        }
    }
}
