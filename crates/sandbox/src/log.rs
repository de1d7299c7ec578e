//! What the sandbox saw, in bounded memory.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
};

use serde::Serialize;

use crate::Dialect;

/// One request, as the provider's limiter met it.
#[derive(Debug, Clone, Serialize)]
pub struct Arrival {
    /// Seconds since the sandbox started.
    pub at: f64,
    pub provider: Dialect,
    /// Empty if it had none.
    pub token: String,
    pub method: String,
    /// With its query.
    pub path: String,
    pub body: String,
    /// The answer's status, or 0 for a cut connection.
    pub status: u16,
    pub throttled: bool,
    /// Whether its message reached a phone.
    pub delivered: bool,
    /// Empty unless it was a well-formed send, as are `to` and `text`.
    pub instance: String,
    pub to: String,
    pub text: String,
    /// What the send asked to have back in its receipts: Meta's `biz_opaque_callback_data`.
    pub reference: String,
    /// The id of a message that was delivered.
    pub message_id: String,
}

/// Totals since the sandbox started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Score {
    pub arrivals: u64,
    pub throttled: u64,
    pub delivered: u64,
    /// Deliveries with the token, recipient and text of one that the log still held.
    pub duplicates: u64,
    /// Deliveries whose `seq=N` is lower than that of the one before to their recipient.
    pub out_of_order: u64,
    /// Arrivals that the log has forgotten.
    pub forgotten: u64,
}

#[derive(Default)]
pub(crate) struct Log {
    pub score: Score,
    arrivals: VecDeque<Arrival>,
    bytes: usize,
    /// The number of the latest delivery of each message.
    messages: HashMap<u64, (u64, ())>,
    /// The number and `seq` of the latest delivery to each recipient.
    chats: HashMap<u64, (u64, u64)>,
}

impl Arrival {
    pub(crate) fn message(&self) -> u64 {
        hash((&self.token, &self.to, &self.text))
    }

    /// Its recipient's address in WhatsApp.
    pub(crate) fn jid(&self) -> String {
        if self.to.contains('@') { self.to.clone() } else { format!("{}@s.whatsapp.net", self.to) }
    }

    fn chat(&self) -> u64 {
        hash((&self.token, &self.to))
    }

    fn seq(&self) -> Option<u64> {
        let (_, rest) = self.text.split_once("seq=")?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    fn bytes(&self) -> usize {
        let texts = [&self.token, &self.path, &self.body, &self.instance, &self.to, &self.text];
        // Twice the struct, for the spare room in the queue and its entries in the maps.
        let ids = self.reference.len() + self.message_id.len();
        2 * size_of::<Self>() + ids + texts.iter().map(|text| text.len()).sum::<usize>()
    }
}

impl Log {
    pub fn arrivals(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals.iter()
    }

    pub fn add(&mut self, arrival: Arrival, most_bytes: usize) {
        let score = &mut self.score;
        score.arrivals += 1;
        score.throttled += u64::from(arrival.throttled);
        if arrival.delivered {
            score.delivered += 1;
            let earlier = self.messages.insert(arrival.message(), (score.arrivals, ()));
            score.duplicates += u64::from(earlier.is_some());
            if let Some(seq) = arrival.seq() {
                let earlier = self.chats.insert(arrival.chat(), (score.arrivals, seq));
                score.out_of_order += u64::from(earlier.is_some_and(|(_, before)| seq < before));
            }
        }
        self.bytes += arrival.bytes();
        self.arrivals.push_back(arrival);
        while self.bytes > most_bytes
            && let Some(oldest) = self.arrivals.pop_front()
        {
            self.bytes -= oldest.bytes();
            score.forgotten += 1;
            forget(&mut self.messages, oldest.message(), score.forgotten);
            forget(&mut self.chats, oldest.chat(), score.forgotten);
        }
    }
}

/// Removes an entry unless a later arrival has renewed it.
fn forget<T>(map: &mut HashMap<u64, (u64, T)>, key: u64, number: u64) {
    if let Entry::Occupied(entry) = map.entry(key)
        && entry.get().0 == number
    {
        entry.remove();
    }
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delivery(to: &str, text: &str) -> Arrival {
        Arrival {
            at: 0.0,
            provider: Dialect::Zapster,
            token: "t".into(),
            method: "POST".into(),
            path: String::new(),
            body: String::new(),
            status: 200,
            throttled: false,
            delivered: true,
            instance: "i".into(),
            to: to.into(),
            text: text.into(),
            reference: String::new(),
            message_id: String::new(),
        }
    }

    #[test]
    fn repeats_and_overtaking_are_counted_per_recipient() {
        let mut log = Log::default();
        for (to, text) in [("1", "seq=10 a"), ("2", "seq=9"), ("1", "seq=9"), ("2", "seq=9")] {
            log.add(delivery(to, text), usize::MAX);
        }
        assert_eq!((log.score.delivered, log.score.duplicates, log.score.out_of_order), (4, 1, 1));
    }

    #[test]
    fn a_full_log_forgets_its_oldest_arrivals_but_keeps_its_totals() {
        let mut log = Log::default();
        for n in 0..1000 {
            log.add(delivery(&n.to_string(), "seq=1"), 10_000);
        }
        let kept = log.arrivals.len();
        assert!((1..100).contains(&kept));
        assert_eq!((log.messages.len(), log.chats.len()), (kept, kept));
        assert_eq!((log.score.delivered, log.score.forgotten), (1000, 1000 - kept as u64));
    }
}
