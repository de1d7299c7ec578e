//! The style sheet, the script and the icon.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use axum::{Router, routing::get};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};

use crate::Shared;

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// The address changes with the content, so that a browser may keep what it has fetched.
pub fn address(name: &str) -> String {
    static VERSION: LazyLock<u64> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        ASSETS.hash(&mut hasher);
        hasher.finish()
    });
    format!("/assets/{name}?v={:x}", *VERSION)
}

pub fn router() -> Router<Shared> {
    ASSETS.into_iter().fold(Router::new(), |router, (name, media_type, content)| {
        // Only an hour, as an older replica may answer for the new address during an upgrade.
        let headers = [(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=3600")];
        router.route(&format!("/assets/{name}"), get((headers, content)))
    })
}
