//! What a media URL says about its file.

use percent_encoding::percent_decode_str;

/// The media types, in the order of [`SendConfig::media`](super::SendConfig::media).
pub(super) const TYPES: [&str; 4] = ["image", "video", "audio", "document"];

#[derive(Default)]
pub(super) struct MediaFile {
    /// One of [`TYPES`].
    pub media_type: &'static str,
    pub name: String,
    pub mime_type: &'static str,
}

impl MediaFile {
    /// `chosen` is the media type that the caller asked for, if any.
    pub fn at(url: &str, chosen: Option<&str>) -> Self {
        let path = url.split(['?', '#']).next().unwrap_or_default();
        let last = path.split('/').skip(3).last().unwrap_or_default();
        let name = percent_decode_str(last).decode_utf8_lossy().into_owned();
        let extension = name.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
        // WhatsApp shows only a few formats in the chat. Anything goes as a document.
        let usual = match extension.as_str() {
            "jpg" | "jpeg" | "png" | "webp" => "image",
            "mp4" | "3gp" => "video",
            "mp3" | "ogg" | "opus" | "m4a" | "aac" | "amr" => "audio",
            _ => "document",
        };
        let media_type = TYPES.into_iter().find(|known| chosen == Some(known)).unwrap_or(usual);
        let mime_type = mime_guess::from_ext(&extension).first_raw();
        Self { media_type, name, mime_type: mime_type.unwrap_or("application/octet-stream") }
    }
}
