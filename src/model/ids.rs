//! Generated ids. They are short enough to collide, so a create draws again when one does.

use serde::{Deserialize, Serialize};

use super::{Random, Timestamp};

/// In ASCII order, and without the characters that are mistaken for one another.
const ALPHABET: &[u8; 30] = b"23456789ABCDEFGHJKLMNPRTUVWXYZ";
const SIX_CHARACTERS: u64 = 30_u64.pow(6);
/// 2010-01-01T00:00:00Z.
const EPOCH_SECONDS: i64 = 1_262_304_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdStyle {
    #[default]
    TimeOrdered,
    NewestFirst,
    Short,
    Digits,
    TimeOrderedDigits,
    Uuid,
}

impl IdStyle {
    pub fn generate(self, now: Timestamp, random: &Random) -> String {
        let seconds = u64::try_from(now.timestamp() - EPOCH_SECONDS).unwrap_or(0);
        let steps = (seconds / 5).min(SIX_CHARACTERS - 1);
        let drawn = || six_characters(random.below(SIX_CHARACTERS));
        match self {
            Self::TimeOrdered => format!("{}-{}", six_characters(steps), drawn()),
            Self::NewestFirst => format!("{}-{}", six_characters(SIX_CHARACTERS - 1 - steps), drawn()),
            Self::Short => drawn(),
            Self::Digits => format!("{:012}", random.below(10_u64.pow(12))),
            Self::TimeOrderedDigits => format!("{:08}{:04}", seconds / 60, random.below(10_000)),
            Self::Uuid => uuid::Builder::from_random_bytes(random.bytes()).into_uuid().to_string(),
        }
    }
}

fn six_characters(number: u64) -> String {
    (0..6).rev().map(|place| char::from(ALPHABET[(number / 30_u64.pow(place) % 30) as usize])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id_at(style: IdStyle, time: &str) -> String {
        style.generate(time.parse().unwrap(), &Random::seeded(1))
    }

    #[test]
    fn the_first_half_counts_five_second_steps() {
        assert!(id_at(IdStyle::TimeOrdered, "2010-01-01T00:00:04Z").starts_with("222222-"));
        assert!(id_at(IdStyle::TimeOrdered, "2010-01-01T00:02:35Z").starts_with("222233-"));
        assert!(id_at(IdStyle::NewestFirst, "2010-01-01T00:00:05Z").starts_with("ZZZZZY-"));
        assert!(id_at(IdStyle::TimeOrderedDigits, "2010-01-01T01:00:00Z").starts_with("00000060"));
    }

    #[test]
    fn each_style_has_its_length() {
        use IdStyle::*;
        let styles = [TimeOrdered, NewestFirst, Short, Digits, TimeOrderedDigits, Uuid];
        assert_eq!(styles.map(|style| id_at(style, "2026-05-01T00:00:00Z").len()), [13, 13, 6, 12, 12, 36]);
    }
}
