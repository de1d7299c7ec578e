//! The records that a step sends to `lua/ledger` and gets back. Each is defined once, here: Lua gets
//! its `struct` format from `require('constants').ledger`. Times are milliseconds.

use ritmo_core::provider::InFlight;
use ritmo_law::{Room, Terms};

/// A value that Lua's `struct` library can pack.
pub(super) trait Packed<'a>: Sized {
    fn format() -> String;
    fn put(&self, out: &mut Vec<u8>);
    fn take(bytes: &mut &'a [u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty = $format:literal),*) => {$(
        impl Packed<'_> for $type {
            fn format() -> String {
                $format.into()
            }

            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(bytes.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}

numbers!(u8 = "B", u16 = "H", u32 = "I4", i32 = "i4", f32 = "f", f64 = "d");

impl<'a> Packed<'a> for &'a [u8] {
    fn format() -> String {
        "Hc0".into()
    }

    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u16).put(out);
        out.extend_from_slice(self);
    }

    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let length = u16::take(bytes)?;
        bytes.split_off(..length.into())
    }
}

macro_rules! records {
    ($($(#[$doc:meta])* $lua:ident: $name:ident $(<$life:lifetime>)? {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)+
    })+) => {
        $(
            $(#[$doc])*
            #[derive(Debug, Clone, Copy)]
            pub(super) struct $name $(<$life>)? {
                $($(#[$field_doc])* pub $field: $type,)+
            }

            impl<'a> Packed<'a> for $name $(<$life>)? {
                fn format() -> String {
                    [$(<$type>::format()),+].concat()
                }

                fn put(&self, out: &mut Vec<u8>) {
                    $(self.$field.put(out);)+
                }

                fn take(bytes: &mut &'a [u8]) -> Option<Self> {
                    Some(Self { $($field: Packed::take(bytes)?,)+ })
                }
            }
        )+

        /// The fields of `require('constants').ledger`.
        pub(crate) fn layouts() -> Vec<(&'static str, String)> {
            let formats = [$((stringify!($lua), format!("'<{}'", $name::format()))),+];
            formats.into_iter().chain(TAGS.map(|(name, tag)| (name, tag.to_string()))).collect()
        }
    };
}

/// Each record of a reply starts with one of these.
pub(super) const GRANTED: u8 = 1;
pub(super) const WAITING: u8 = 2;
pub(super) const DESCRIBED: u8 = 3;
pub(super) const ENDED: u8 = 4;
pub(super) const FAILED: u8 = 5;
const TAGS: [(&str, u8); 5] = [
    ("GRANTED", GRANTED),
    ("WAITING", WAITING),
    ("DESCRIBED", DESCRIBED),
    ("ENDED", ENDED),
    ("FAILED", FAILED),
];

records! {
    /// Opens a call. Each step follows with its size in front.
    CALL: CallRecord {
        caller: i32,
        /// Turns this far ahead are granted.
        horizon: f32,
        /// A permit reaches its holder this long after the script runs.
        transit: f32,
    }
    STEP: StepRecord<'a> {
        /// Of the law that the terms come from.
        version: f64,
        /// The number after a permit granted within the last window, or 0, and the primary that granted it.
        seen: f64,
        seen_at: u32,
        orders: f64,
        paused: u8,
        describes: u8,
        /// A pause that the provider asked for.
        wait: f32,
        keep_until: f64,
        terms: &'a [u8],
        /// Empty if it has not changed.
        law: &'a [u8],
        reports: u16,
        asks: u8,
    }
    /// Its limits follow.
    TERMS: TermsRecord {
        gap: f64,
        burst: u32,
        room_end: f64,
        room_until: f64,
        is_spread: u8,
        most_in_flight: u16,
        longest_flight: f32,
        limits: u8,
    }
    LIMIT: LimitRecord {
        requests: u32,
        window: u32,
        own: u32,
    }
    REPORT: ReportRecord {
        number: f64,
        /// 0 for a permit that was not used.
        counted_by: f64,
    }
    ASK: AskRecord {
        rank: u8,
        permits: u16,
        cost: u32,
        will_report: u8,
        patience: f32,
        backlog: u32,
        age: f32,
        next_age: f32,
    }
    /// Permits that start together.
    GRANT: GrantRecord {
        tag: u8,
        ask: u8,
        permits: u16,
        number: f64,
        starts_in: f32,
        /// When they reach their holders. Freshness and patience count from this.
        granted: f64,
        /// The slots of the shortest limit that were taken before them.
        held: f64,
    }
    FORECAST: ForecastRecord {
        tag: u8,
        next_turn: f32,
        come_back: f32,
        cause: u8,
        urgent_elsewhere: f32,
        normal_elsewhere: f32,
        bulk_elsewhere: f32,
    }
    /// The use of each limit follows.
    DESCRIPTION: DescriptionRecord {
        tag: u8,
        paused: u8,
        throttled: f32,
        limits: u8,
    }
    USE: UseRecord {
        window: u32,
        used: f64,
    }
    END: EndRecord<'a> {
        tag: u8,
        now: f64,
        version: f64,
        /// Whether the step's law was the newest. If not, the newest follows.
        was_current: u8,
        law: &'a [u8],
    }
    FAILURE: FailureRecord<'a> {
        tag: u8,
        problem: &'a [u8],
    }
}

pub(super) fn put_terms(terms: &Terms, burst: u32, in_flight: InFlight, out: &mut Vec<u8>) {
    let room = terms.room.unwrap_or(Room { end: 0, until: 0.0, is_spread: false });
    let record = TermsRecord {
        gap: terms.gap,
        burst: burst.max(1),
        room_end: room.end as f64,
        room_until: room.until,
        is_spread: room.is_spread.into(),
        most_in_flight: in_flight.most,
        longest_flight: super::millis(in_flight.longest) as f32,
        limits: terms.limits.len() as u8,
    };
    record.put(out);
    for limit in &terms.limits {
        let (requests, window) = (limit.quota.requests, limit.quota.window);
        LimitRecord { requests, window, own: limit.own }.put(out);
    }
}
