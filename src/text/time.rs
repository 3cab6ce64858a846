//! Times as other programs write them in JSON.

use jiff::Timestamp;

/// RFC 3339, or seconds or milliseconds since 1970. Digits are kept that a float would lose.
pub fn time(json: &str) -> Option<Timestamp> {
    /// As seconds this is in the year 5138, and as milliseconds in 1973.
    const FIRST_MILLISECOND: i64 = 100_000_000_000;
    let text = json.trim_matches('"');
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let Ok(whole) = whole.parse() else { return text.parse().ok() };
    if whole >= FIRST_MILLISECOND {
        return Timestamp::from_millisecond(whole).ok();
    }
    let digits = fraction.chars().chain(std::iter::repeat('0')).take(9);
    let nanoseconds =
        digits.map(|digit| digit.to_digit(10)).try_fold(0, |sum, digit| Some(sum * 10 + digit?))?;
    Timestamp::new(whole, nanoseconds as i32).ok()
}
