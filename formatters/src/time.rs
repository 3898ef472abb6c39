//! .NET's DateTime, DateTimeOffset and TimeSpan, as ticks and as text.

use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::Offset;
use jiff::{SignedDuration, civil};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, Result};

const TICKS_PER_SECOND: i64 = 10_000_000;
const NANOS_PER_TICK: i32 = 100;
const SECONDS_PER_DAY: u64 = 86_400;
/// Tick zero (MS-NRBF 2.1.1.5).
const FIRST_DAY: civil::DateTime = civil::datetime(1, 1, 1, 0, 0, 0, 0);
/// 9999-12-31T23:59:59.9999999.
pub(crate) const MAX_TICKS: u64 = 0x2BCA_2875_F437_3FFF;
/// The Kind is in the two bits above the ticks.
const KIND_SHIFT: u32 = 62;
/// What the alternate form appends for [`Zone::Local`], which ISO 8601 cannot express.
const LOCAL_MARK: &str = " local";

/// A .NET `DateTime` or `DateTimeOffset`, exactly as it was sent.
///
/// Use it for a member that is sometimes UTC and sometimes not. Otherwise `jiff::Timestamp`,
/// `jiff::civil::DateTime` and `jiff::Zoned` work as they are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DateTime {
    /// What the clock showed.
    pub clock: civil::DateTime,
    /// Which clock that was.
    pub zone: Zone,
}

/// Which clock a [`DateTime`] was read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Zone {
    /// `DateTimeKind.Unspecified`.
    Unspecified,
    /// `DateTimeKind.Utc`.
    Utc,
    /// `DateTimeKind.Local` in a binary body, which does not hold the sender's offset.
    Local,
    /// A `DateTimeOffset`, or a local time in XML.
    Offset(Offset),
}

impl DateTime {
    /// From ticks and Kind (MS-NRBF 2.1.1.5). Kind 3 is a local time in a repeated hour.
    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Result<Self> {
        let zone = match bits >> KIND_SHIFT {
            0 => Zone::Unspecified,
            1 => Zone::Utc,
            _ => Zone::Local,
        };
        let ticks = bits & ((1 << KIND_SHIFT) - 1);
        Ok(Self { clock: after(FIRST_DAY, from_ticks(ticks as i64))?, zone })
    }

    pub(crate) fn to_bits(self) -> Result<u64> {
        let kind = match self.zone {
            Zone::Unspecified | Zone::Offset(_) => 0,
            Zone::Utc => 1,
            Zone::Local => 2,
        };
        Ok(self.ticks()? | kind << KIND_SHIFT)
    }

    /// The ticks on the clock, or in UTC if there is an offset.
    pub(crate) fn ticks(self) -> Result<u64> {
        let mut since = self.clock.duration_since(FIRST_DAY);
        if let Zone::Offset(offset) = self.zone {
            if offset.seconds() % 60 != 0 || offset.seconds().abs() > 14 * 3600 {
                return Err(Error::unencodable(".NET's offsets are whole minutes up to 14 hours"));
            }
            since -= SignedDuration::from_secs(offset.seconds().into());
        }
        u64::try_from(to_ticks(since)?)
            .ok()
            .filter(|&ticks| ticks <= MAX_TICKS && self.clock >= FIRST_DAY)
            .ok_or_else(|| Error::unencodable(".NET's dates run from the year 1 to 9999"))
    }

    /// A `DateTimeOffset`, from the two members that it is serialized as.
    pub(crate) fn from_utc(utc: civil::DateTime, offset_minutes: i16) -> Result<Self> {
        let seconds = i32::from(offset_minutes) * 60;
        let offset = Offset::from_seconds(seconds).map_err(Error::malformed)?;
        let clock = utc.checked_add(SignedDuration::from_secs(seconds.into()));
        Ok(Self { clock: clock.map_err(Error::malformed)?, zone: Zone::Offset(offset) })
    }

    /// Without what is finer than a tick, and known to be within .NET's range.
    pub(crate) fn for_dotnet(self) -> Result<Self> {
        self.ticks()?;
        let excess = self.clock.subsec_nanosecond() % NANOS_PER_TICK;
        let clock = self.clock.saturating_sub(SignedDuration::from_nanos(excess.into()));
        Ok(Self { clock, ..self })
    }
}

/// ISO 8601. The alternate form, `{:#}`, also marks [`Zone::Local`], so that it parses back.
impl Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.clock)?;
        match self.zone {
            Zone::Local if f.alternate() => f.write_str(LOCAL_MARK),
            Zone::Unspecified | Zone::Local => Ok(()),
            Zone::Utc => f.write_str("Z"),
            Zone::Offset(offset) => {
                let sign = if offset.is_negative() { '-' } else { '+' };
                let minutes = offset.seconds().abs() / 60;
                write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
        }
    }
}

impl FromStr for DateTime {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(clock) = text.strip_suffix(LOCAL_MARK) {
            return Ok(Self { clock: clock.parse().map_err(Error::mismatch)?, zone: Zone::Local });
        }
        // An xs:date may have an offset without a time, which ISO 8601 does not allow.
        let with_time = text
            .split_at_checked("yyyy-mm-dd".len())
            .filter(|(date, zone)| !date.starts_with('-') && zone.starts_with(['Z', '+', '-']))
            .map(|(date, zone)| format!("{date}T00:00{zone}"));
        let pieces =
            Pieces::parse(with_time.as_deref().unwrap_or(text)).map_err(Error::mismatch)?;
        let zone = match pieces.offset() {
            None => Zone::Unspecified,
            Some(PiecesOffset::Zulu) => Zone::Utc,
            Some(offset) => Zone::Offset(offset.to_numeric_offset()),
        };
        Ok(Self { clock: pieces.date().to_datetime(pieces.time().unwrap_or_default()), zone })
    }
}

impl Serialize for DateTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for DateTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl serde::de::Visitor<'_> for Text {
            type Value = DateTime;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a date and time")
            }

            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<DateTime, E> {
                text.parse().map_err(E::custom)
            }
        }
        deserializer.deserialize_str(Text)
    }
}

/// Goes by way of 1970, since jiff adds no duration longer than from then to the year 9999.
#[inline]
pub(crate) fn after(epoch: civil::DateTime, duration: SignedDuration) -> Result<civil::DateTime> {
    const UNIX_EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
    let since_1970 = epoch.duration_since(UNIX_EPOCH).saturating_add(duration);
    UNIX_EPOCH.checked_add(since_1970).map_err(|_| Error::malformed("a date after the year 9999"))
}

#[inline]
pub(crate) fn from_ticks(ticks: i64) -> SignedDuration {
    let nanos = (ticks % TICKS_PER_SECOND) as i32 * NANOS_PER_TICK;
    SignedDuration::new(ticks / TICKS_PER_SECOND, nanos)
}

pub(crate) fn to_ticks(duration: SignedDuration) -> Result<i64> {
    i64::try_from(duration.as_nanos() / i128::from(NANOS_PER_TICK))
        .map_err(|_| Error::unencodable("the duration is longer than a .NET TimeSpan can be"))
}

/// Reads an xs:duration. The days are taken apart, since jiff does not assume their length.
pub(crate) fn parse_duration(text: &str) -> Result<SignedDuration> {
    let parse = || {
        let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let Some((days, time)) = unsigned.strip_prefix('P').and_then(|rest| rest.split_once('D'))
        else {
            return text.parse().ok();
        };
        let days = SignedDuration::from_hours(i64::from(days.parse::<u32>().ok()?) * 24);
        let time =
            if time.is_empty() { Ok(SignedDuration::ZERO) } else { format!("P{time}").parse() };
        days.checked_add(time.ok()?)?.checked_mul(sign)
    };
    parse().ok_or_else(|| Error::mismatch("expected a duration such as P1DT2H3M4.5S"))
}

/// Writes an xs:duration as .NET does, with days as the largest unit.
pub(crate) fn write_duration(duration: SignedDuration, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let sign = if duration.is_negative() { "-" } else { "" };
    let length = duration.unsigned_abs();
    let days = length.as_secs() / SECONDS_PER_DAY;
    if days == 0 {
        return write!(f, "{duration}");
    }
    write!(f, "{sign}P{days}D")?;
    let seconds = (length.as_secs() % SECONDS_PER_DAY) as i64;
    match SignedDuration::new(seconds, length.subsec_nanos() as i32) {
        SignedDuration::ZERO => Ok(()),
        time => f.write_str(time.to_string().trim_start_matches('P')),
    }
}
