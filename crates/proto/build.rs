//! Compiles the `.proto` files with protox, so that building needs no protoc.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    // `proto` links to the top-level folder, which `cargo package` copies in. A checkout without
    // symbolic links, as on Windows, has a plain file in its place.
    let folder = if Path::new("proto").is_dir() { "proto" } else { "../../proto" };
    println!("cargo::rerun-if-changed={folder}");
    let mut files = Vec::new();
    for entry in fs::read_dir(Path::new(folder).join("ritmo/v1"))? {
        files.push(Path::new("ritmo/v1").join(entry?.file_name()));
    }
    files.sort();
    let descriptors = protox::compile(files, [folder])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    // A derived `Debug` would put numbers and texts into any log that prints a job.
    let private = [".ritmo.v1.Message", ".ritmo.v1.Receipt"];
    tonic_prost_build::configure().skip_debug(private).compile_fds(descriptors)?;
    Ok(())
}
