//! Takes the lengths and trunk prefixes of phone numbers out of libphonenumber's tables.
//!
//! Loading those tables at run time means parsing thousands of patterns, which would hold up a
//! coordinator at its first message.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    error::Error,
    fmt::Write,
    fs,
    path::PathBuf,
};

use phonenumber::metadata::DATABASE;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut plans = BTreeMap::<String, (&str, BTreeSet<u16>)>::new();
    for region in DATABASE.iter() {
        let kinds = region.descriptors();
        for kind in [kinds.mobile(), kinds.fixed_line()].into_iter().flatten() {
            let (trunk, lengths) = plans.entry(region.country_code().to_string()).or_default();
            *trunk = region.national_prefix().unwrap_or_default().max(trunk);
            lengths.extend(kind.possible_length());
        }
    }
    let mut table = String::new();
    for (code, (trunk, lengths)) in plans {
        let lengths = Vec::from_iter(lengths);
        writeln!(
            table,
            "NumberingPlan {{ code: {code:?}, trunk: {trunk:?}, lengths: &{lengths:?} }},"
        )?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("numbering.rs"), format!("[{table}]"))?)
}
