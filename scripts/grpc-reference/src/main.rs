//! Prints docs/grpc.md from the comments of the `.proto` files.

use prost::{DecodeError, Message};
use prost_types::{
    DescriptorProto, FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet,
    field_descriptor_proto::Label,
};

const PACKAGE: &str = "ritmo.v1";
const HEAD: &str = "# gRPC reference

<!-- Made from the comments in proto/ by `make grpc-reference`. -->

The package is `ritmo.v1`, and its files are in [proto/ritmo/v1](../proto/ritmo/v1). Coordinators also serve
reflection and `grpc.health.v1.Health`. An API key goes in the metadata as `authorization: Bearer KEY`.
[Integrating](integrating.md) has the steps for a client, and the error codes.
";

// A comment is found by a path of field numbers from `descriptor.proto`, and indexes.
const MESSAGES: i32 = 4;
const ENUMS: i32 = 5;
const SERVICES: i32 = 6;
/// A message's fields, an enum's values and a service's methods.
const MEMBERS: i32 = 2;

fn comment(file: &FileDescriptorProto, path: &[i32]) -> String {
    let mut locations = file.source_code_info.iter().flat_map(|info| &info.location);
    let text = locations.find(|at| at.path == path).map_or("", |at| at.leading_comments());
    text.lines().map(str::trim).map(bullet).collect::<Vec<_>>().join("\n")
}

/// Makes a list item of a line that starts with a status code.
fn bullet(line: &str) -> String {
    match line.split_once(": ") {
        Some((code, rest)) if code.chars().all(|c| c.is_ascii_uppercase() || c == '_') => {
            format!("- `{code}`: {rest}")
        }
        _ => line.into(),
    }
}

fn cell(file: &FileDescriptorProto, path: &[i32]) -> String {
    comment(file, path).replace('\n', " ").replace('|', "\\|")
}

fn link(type_name: &str) -> String {
    match type_name.strip_prefix(&format!(".{PACKAGE}.")) {
        Some(name) => format!("[{name}](#{})", name.to_lowercase()),
        None => type_name.trim_start_matches('.').into(),
    }
}

fn field_type(message: &DescriptorProto, field: &FieldDescriptorProto) -> String {
    // Only a map has a nested type: that of its entries.
    let is_entry = |it: &&DescriptorProto| field.type_name().ends_with(&format!(".{}", it.name()));
    if let Some(entry) = message.nested_type.iter().find(is_entry) {
        let sides = Vec::from_iter(entry.field.iter().map(|side| field_type(entry, side)));
        return format!("map of {}", sides.join(" to "));
    }
    let name = match field.type_name() {
        "" => field.r#type().as_str_name().trim_start_matches("TYPE_").to_lowercase(),
        name => link(name),
    };
    match field.oneof_index.and_then(|index| message.oneof_decl.get(index as usize)) {
        _ if field.proto3_optional() => format!("optional {name}"),
        Some(oneof) => format!("{name}, one of `{}`", oneof.name()),
        None if field.label() == Label::Repeated => format!("repeated {name}"),
        None => name,
    }
}

fn services(file: &FileDescriptorProto) -> String {
    let mut text = String::new();
    for (s, service) in (0..).zip(&file.service) {
        text += &format!("\n## {}\n\n{}\n", service.name(), comment(file, &[SERVICES, s]));
        for (m, method) in (0..).zip(&service.method) {
            let side =
                |streams, name| if streams { "stream " } else { "" }.to_owned() + &link(name);
            text += &format!(
                "\n### {}.{}\n\n{} → {}\n\n{}\n",
                service.name(),
                method.name(),
                side(method.client_streaming(), method.input_type()),
                side(method.server_streaming(), method.output_type()),
                comment(file, &[SERVICES, s, MEMBERS, m]),
            );
        }
    }
    text
}

fn types(file: &FileDescriptorProto) -> String {
    let mut text = format!("\n## Types in {}\n", file.name());
    for (m, message) in (0..).zip(&file.message_type) {
        text += &format!("\n### {}\n\n{}\n", message.name(), comment(file, &[MESSAGES, m]));
        if !message.field.is_empty() {
            text += "\n| Field | Type | Meaning |\n|---|---|---|\n";
        }
        for (f, field) in (0..).zip(&message.field) {
            let meaning = cell(file, &[MESSAGES, m, MEMBERS, f]);
            text +=
                &format!("| `{}` | {} | {meaning} |\n", field.name(), field_type(message, field));
        }
    }
    for (e, kind) in (0..).zip(&file.enum_type) {
        text += &format!("\n### {}\n\n{}\n", kind.name(), comment(file, &[ENUMS, e]));
        text += "\n| Value | Meaning |\n|---|---|\n";
        for (v, value) in (0..).zip(&kind.value) {
            text += &format!("| `{}` | {} |\n", value.name(), cell(file, &[ENUMS, e, MEMBERS, v]));
        }
    }
    text
}

fn reference() -> Result<String, DecodeError> {
    let mut files = FileDescriptorSet::decode(ritmo_proto::DESCRIPTORS)?.file;
    files.retain(|file| file.package() == PACKAGE);
    let parts = files.iter().map(services).chain(files.iter().map(types));
    Ok(HEAD.to_owned() + &parts.collect::<String>())
}

fn main() -> Result<(), DecodeError> {
    print!("{}", reference()?);
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_in_docs_is_current() {
        let current = super::reference().unwrap() == include_str!("../../../docs/grpc.md");
        assert!(current, "docs/grpc.md is out of date: run `make grpc-reference`");
    }
}
