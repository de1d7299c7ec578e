//! Keys, which make a rerun queue only what is missing, and the chunks that rows are queued in.

use std::collections::BTreeSet;

use prost::Message as _;
use ritmo_core::bounds;
use ritmo_files::Options;
use ritmo_proto::{EnqueueRequest, Priority};

use crate::{check, chunks, faults, messages, messages_with};

const FILE: &str = "to,text\n5511999990001,a\n5511999990002,b\n5511999990001,a\n";

fn keys(file: &str, options: &Options) -> BTreeSet<String> {
    messages_with(file, options).into_iter().map(|message| message.key).collect()
}

#[test]
fn the_recipe_of_a_key_stays_as_stored_jobs_have_it() {
    let options = Options { batch: "march".into(), ..Options::default() };
    assert_eq!(messages_with(FILE, &options)[2].key, "file:d9d3f82f39cc10d04db704dafbc40ba2:2");
}

#[test]
fn sorting_and_adding_rows_keeps_the_keys_of_the_others() {
    let before = keys(FILE, &Options::default());
    let edited = "to,text\n5511999990003,c\n5511999990001,a\n5511999990001,a\n5511999990002,b\n";
    let after = keys(edited, &Options::default());
    assert_eq!((before.len(), after.len()), (3, 4));
    assert!(after.is_superset(&before));
    assert_eq!(check(FILE, &Options::default()).unwrap().summary.repeats, 1);
}

#[test]
fn a_new_batch_gives_new_keys_and_other_defaults_do_not() {
    let before = keys(FILE, &Options::default());
    assert!(before.is_disjoint(&keys(FILE, &Options { batch: "b".into(), ..Options::default() })));
    let defaults = Options {
        priority: Some(Priority::Urgent),
        not_before: ritmo_files::time("2027-03-04T09:00Z").ok(),
        ..Options::default()
    };
    assert_eq!(before, keys(FILE, &defaults));
    let message = &messages_with(FILE, &defaults)[0];
    assert_eq!((message.priority(), message.not_before), (Priority::Urgent, defaults.not_before));
}

#[test]
fn one_key_on_two_rows_is_one_message_or_a_fault() {
    let file = "to,text,key\n5511999990001,a,k\n+55 11 99999-0001,a,k\n";
    assert_eq!(messages(file).len(), 1);
    let conflict = format!("{file}5511999990001,b,k\n");
    assert_eq!(faults(conflict), ["row 4: key: is also on row 2, with other content"]);
}

#[test]
fn chunks_keep_the_order_and_fit_one_enqueue() {
    let long = "a".repeat(bounds::TEXT_CHARS);
    let row = |n| format!("5511999990001,{}\n", if n < 150 { &long } else { "a" });
    let chunks =
        chunks(format!("to,text\n{}", String::from_iter((0..1500).map(row))), &Options::default());
    assert!(chunks.concat().iter().map(|row| row.number).eq(2..1502));
    assert_eq!(chunks.iter().map(Vec::len).collect::<Vec<_>>(), [63, 63, bounds::PAGE, 374]);
    for chunk in chunks {
        let name = "n".repeat(bounds::NAME_BYTES);
        let (messages, fingerprints) =
            chunk.into_iter().map(|row| (row.message, row.fingerprint)).unzip();
        let request = EnqueueRequest {
            account: name.clone(),
            batch: name,
            messages,
            dry_run: true,
            fingerprints,
        };
        assert!(request.encoded_len() <= bounds::GRPC_BYTES);
    }
}
