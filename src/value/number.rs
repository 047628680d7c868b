//! Numbers of any width.
//!
//! Each number has one representation: a float if the float prints as that very number, else decimal
//! digits. So equality is plain, and a number is never rounded on its way to a wire.

use std::fmt;

use super::Value;

/// The problem with a number whose spelling would be lost, where a string is wanted.
pub(crate) const RESPELLED: &str = "must be a string, and as a number it would not arrive as it was typed; quote it";

/// A number that may be wider than an `f64`.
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
    Float(f64, Spelling),
    Wide(Box<Decimal>, Spelling),
}

/// How a number was written in the text that it came from. This is no part of its value, and is never stored or sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spelling {
    /// As it prints, or it came from no text.
    Printed,
    /// Otherwise, such as `1.10` or `+15550100`. To turn it into a string would change what was typed.
    Other,
}

/// `digits` times ten to the `exponent`. The digits have no zero at either end, so zero has none at all.
#[derive(Clone, PartialEq)]
struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

/// Below this, a whole float stands for its exact value rather than for its shortest spelling.
const EXACT_BELOW: f64 = u64::MAX as f64;

impl Number {
    /// The number as a float, unless that would change it.
    pub fn as_f64(&self) -> Option<f64> {
        if let Repr::Float(float, _) = self.0 { Some(float) } else { None }
    }

    /// The number as an `i64`, unless that would change it.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_i128()?.try_into().ok()
    }

    /// The number as a `u64`, unless that would change it.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_i128()?.try_into().ok()
    }

    pub(super) fn spelling(&self) -> Spelling {
        let (Repr::Float(_, spelling) | Repr::Wide(_, spelling)) = self.0;
        spelling
    }

    pub(crate) fn set_spelling(&mut self, new: Spelling) {
        let (Repr::Float(_, spelling) | Repr::Wide(_, spelling)) = &mut self.0;
        *spelling = new;
    }

    pub(super) fn as_i128(&self) -> Option<i128> {
        match self.0 {
            Repr::Float(float, _) if float.abs() < EXACT_BELOW => (float.fract() == 0.0).then_some(float as i128),
            _ => self.to_string().parse().ok(),
        }
    }
}

impl Value {
    /// Whether this is a number that was written otherwise than it prints, such as `1.10`.
    pub(crate) fn is_respelled_number(&self) -> bool {
        matches!(self, Value::Number(number) if number.spelling() == Spelling::Other)
    }

    /// Lets every number in this value become a string as it prints, however it was written.
    pub(crate) fn forget_spellings(&mut self) {
        if let Value::Number(number) = self {
            number.set_spelling(Spelling::Printed);
        }
        self.children_mut().for_each(Value::forget_spellings);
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
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let trimmed = all.trim_end_matches('0');
        let exponent = exponent + (all.len() - trimmed.len()) as i64 - fraction.len() as i64;
        Some(match trimmed.trim_start_matches('0') {
            "" => Decimal { negative: false, digits: String::new(), exponent: 0 },
            digits => Decimal { negative: mantissa.starts_with('-'), digits: digits.into(), exponent },
        })
    }

    fn of(float: f64) -> Option<Decimal> {
        let exact = float.fract() == 0.0 && float.abs() < EXACT_BELOW;
        Decimal::parse(&if exact { format!("{float:.0}") } else { format!("{float:e}") })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_ZEROS: i64 = 40;
        let Decimal { negative, digits, exponent } = self;
        let sign = if *negative { "-" } else { "" };
        let point = digits.len() as i64 + exponent;
        if digits.is_empty() {
            f.write_str("0")
        } else if (0..=MOST_ZEROS).contains(exponent) {
            write!(f, "{sign}{digits}{}", "0".repeat(*exponent as usize))
        } else if *exponent < 0 && point > 0 {
            let (whole, fraction) = digits.split_at(point as usize);
            write!(f, "{sign}{whole}.{fraction}")
        } else if (-6..=0).contains(&point) {
            write!(f, "{sign}0.{}{digits}", "0".repeat(-point as usize))
        } else {
            let (first, rest) = digits.split_at(1);
            write!(f, "{sign}{first}{}{rest}e{}", if rest.is_empty() { "" } else { "." }, point - 1)
        }
    }
}

impl Number {
    /// Parses decimal text, such as `-1.5e3`, keeping every digit. Returns `None` if it is not a decimal number.
    pub(crate) fn parse(text: &str) -> Option<Number> {
        if let Ok(small) = text.parse::<i32>() {
            return Some(small.into());
        }
        let decimal = Decimal::parse(text)?;
        Some(Number(match text.parse() {
            Ok(float) if Decimal::of(float).as_ref() == Some(&decimal) => Repr::Float(float, Spelling::Printed),
            _ => Repr::Wide(Box::new(decimal), Spelling::Printed),
        }))
    }
}

/// Whole numbers show without a fraction.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Repr::Wide(decimal, _) => decimal.fmt(f),
            Repr::Float(float, _) => match Decimal::of(*float) {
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

/// NaN equals NaN here, or a resource that held one would differ from itself.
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
        Number(Repr::Float(float, Spelling::Printed))
    }
}

macro_rules! from_integer {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Number {
            fn from(integer: $integer) -> Number {
                match integer as f64 {
                    float if float.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64 => float.into(),
                    _ => Number::parse(&integer.to_string()).expect("an integer prints as a decimal number"),
                }
            }
        }
    )*};
}

from_integer!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128, usize);
