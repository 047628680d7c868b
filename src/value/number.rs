//! [`Number`]: a number of any size and precision.
//!
//! Each number has exactly one representation: an `f64` if that prints as the same number, and otherwise decimal
//! digits. So equality only has to compare representations, and a number is never rounded on its way to a plugin.

use std::fmt;

use super::Value;

/// The reason for refusing a number such as `1.10` where a string is wanted: it would arrive as `"1.1"`.
pub(crate) const RESPELLED_NUMBER_REASON: &str =
    "must be a string, and as a number it would not arrive as it was typed; quote it";

/// A number, which may be larger or more precise than an `f64` can hold.
///
/// ```
/// let id: provhost::value::Number = "9007199254740993".parse()?;
/// assert_eq!((id.as_i64(), id.as_f64()), (Some(9007199254740993), None));
/// # Ok::<(), provhost::Error>(())
/// ```
#[derive(Clone)]
pub struct Number(Repr);

#[derive(Clone)]
enum Repr {
    /// A number that an `f64` holds exactly.
    Float(f64, Spelling),
    /// A number that is too large or too precise for an `f64`.
    Wide(Box<Decimal>, Spelling),
}

/// Whether a number prints as it was written in its JSON or YAML. This is not part of its value, and is never stored or
/// sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// It prints as it was written, or it was not parsed from text.
    AsWritten,
    /// It was written differently, such as `1.10` or `+15550100`. Converting it to a string would change what was
    /// typed.
    Respelled,
}

/// The number `digits` × 10^`exponent`. The digits have no leading or trailing zeros, so for zero they are empty.
#[derive(Clone, PartialEq)]
struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

/// 2^64. A whole `f64` of smaller magnitude stands for its exact value, so 2^60 prints as `1152921504606846976` and not
/// as `1152921504606847000`. Any other `f64` stands for the shortest decimal that parses to it.
const EXACT_BELOW: f64 = u64::MAX as f64;

impl Number {
    /// Returns the number as an `f64`, or `None` if that cannot hold it exactly.
    pub fn as_f64(&self) -> Option<f64> {
        if let Repr::Float(float, _) = self.0 { Some(float) } else { None }
    }

    /// Returns the number as an `i64`, or `None` if that cannot hold it exactly.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_i128()?.try_into().ok()
    }

    /// Returns the number as a `u64`, or `None` if that cannot hold it exactly.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i128()?.try_into().ok()
    }

    /// Parses decimal text, such as `-1.5e3`, keeping every digit. Returns `None` if it is not a decimal number.
    pub(crate) fn parse(text: &str) -> Option<Number> {
        if let Ok(small) = text.parse::<i32>() {
            return Some(small.into());
        }
        let decimal = Decimal::parse(text)?;
        Some(Number(match text.parse() {
            Ok(float) if Decimal::from_float(float).as_ref() == Some(&decimal) => {
                Repr::Float(float, Spelling::AsWritten)
            }
            _ => Repr::Wide(Box::new(decimal), Spelling::AsWritten),
        }))
    }

    fn spelling(&self) -> Spelling {
        let (Repr::Float(_, spelling) | Repr::Wide(_, spelling)) = self.0;
        spelling
    }

    pub(crate) fn set_spelling(&mut self, new: Spelling) {
        let (Repr::Float(_, spelling) | Repr::Wide(_, spelling)) = &mut self.0;
        *spelling = new;
    }

    fn as_i128(&self) -> Option<i128> {
        match self.0 {
            Repr::Float(float, _) if float.abs() < EXACT_BELOW => {
                if float.fract() == 0.0 {
                    Some(float as i128)
                } else {
                    None
                }
            }
            _ => self.to_string().parse().ok(),
        }
    }
}

impl Value {
    /// Whether this is a number that prints differently from how it was written, such as `1.10`.
    pub(crate) fn is_respelled_number(&self) -> bool {
        matches!(self, Value::Number(number) if number.spelling() == Spelling::Respelled)
    }

    /// Forgets how each number in this value was written, so that any of them may be converted to a string.
    pub(crate) fn forget_spellings(&mut self) {
        if !self.any(&Value::is_respelled_number) {
            return;
        }
        if let Value::Number(number) = self {
            number.set_spelling(Spelling::AsWritten);
        }
        for child in self.children_mut() {
            child.forget_spellings();
        }
    }
}

impl Decimal {
    fn parse(text: &str) -> Option<Decimal> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
            None => (text, 0),
        };
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all_digits = [whole, fraction].concat();
        if all_digits.is_empty() || !all_digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let trimmed = all_digits.trim_end_matches('0');
        let exponent = exponent + (all_digits.len() - trimmed.len()) as i64 - fraction.len() as i64;
        Some(match trimmed.trim_start_matches('0') {
            "" => Decimal { negative: false, digits: String::new(), exponent: 0 },
            digits => Decimal { negative: mantissa.starts_with('-'), digits: digits.into(), exponent },
        })
    }

    /// Returns the decimal that a float stands for, or `None` for an infinity or NaN.
    fn from_float(float: f64) -> Option<Decimal> {
        let is_exact = float.fract() == 0.0 && float.abs() < EXACT_BELOW;
        Decimal::parse(&if is_exact { format!("{float:.0}") } else { format!("{float:e}") })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_TRAILING_ZEROS: i64 = 40;
        let Decimal { negative, digits, exponent } = self;
        let sign = if *negative { "-" } else { "" };
        // How many of the digits come before the decimal point.
        let point = digits.len() as i64 + exponent;
        if digits.is_empty() {
            f.write_str("0")
        } else if (0..=MAX_TRAILING_ZEROS).contains(exponent) {
            write!(f, "{sign}{digits}{}", "0".repeat(*exponent as usize))
        } else if *exponent < 0 && point > 0 {
            let (whole, fraction) = digits.split_at(point as usize);
            write!(f, "{sign}{whole}.{fraction}")
        } else if (-6..=0).contains(&point) {
            write!(f, "{sign}0.{}{digits}", "0".repeat(-point as usize))
        } else {
            let (first, rest) = digits.split_at(1);
            let dot = if rest.is_empty() { "" } else { "." };
            write!(f, "{sign}{first}{dot}{rest}e{}", point - 1)
        }
    }
}

/// A whole number is shown without a fraction: `1`, not `1.0`.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Wide(decimal, _) => decimal.fmt(f),
            Repr::Float(float, _) => match Decimal::from_float(*float) {
                Some(decimal) => decimal.fmt(f),
                None => float.fmt(f),
            },
        }
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// NaN equals NaN. Otherwise a resource that held one would differ from itself.
impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        match (&self.0, &other.0) {
            (Repr::Float(a, _), Repr::Float(b, _)) => a == b || (a.is_nan() && b.is_nan()),
            (Repr::Wide(a, _), Repr::Wide(b, _)) => a == b,
            _ => false,
        }
    }
}

impl From<f64> for Number {
    fn from(float: f64) -> Number {
        Number(Repr::Float(float, Spelling::AsWritten))
    }
}

macro_rules! from_integer {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Number {
            fn from(integer: $integer) -> Number {
                let float = integer as f64;
                if float.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64 {
                    float.into()
                } else {
                    Number::parse(&integer.to_string()).expect("an integer prints as a decimal number")
                }
            }
        }
    )*};
}

from_integer!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128, usize);
