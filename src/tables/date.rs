//! Dates as spreadsheets write them.

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

impl Order {
    pub const BOTH: [Self; 2] = [Self::DayFirst, Self::MonthFirst];
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// The year, the month and the day.
    date: [u16; 3],
    /// Hours, minutes and seconds.
    time: [u16; 3],
}

impl Moment {
    /// `order` is for a date of three numbers that does not start with the year.
    pub fn read(text: &str, order: Order) -> Option<Self> {
        if let Some(date) = read_padded(text, order) {
            return Some(Self { date: on_the_calendar(date)?, time: [0; 3] });
        }
        let Some(colon) = text.find(':') else {
            return Some(Self { date: read_date(text, order)?, time: [0; 3] });
        };
        let gap = text[..colon].rfind([' ', 'T'])?;
        Some(Self { date: read_date(&text[..gap], order)?, time: read_time(&text[gap + 1..])? })
    }

    pub fn has_time(self) -> bool {
        self.time != [0; 3]
    }

    /// As SQLite's date functions take it.
    pub fn iso(self, with_time: bool) -> String {
        let mut text = String::new();
        self.write_iso(with_time, &mut text);
        text
    }

    /// By hand, since `write!` would take most of the time that a table of dates needs to load.
    pub fn write_iso(self, with_time: bool, text: &mut String) {
        let [year, month, day] = self.date;
        let [hour, minute, second] = self.time;
        let mut push = |before: &str, value: u16| {
            text.push_str(before);
            text.push(char::from(b'0' + (value / 10) as u8));
            text.push(char::from(b'0' + (value % 10) as u8));
        };
        push("", year / 100);
        push("", year % 100);
        push("-", month);
        push("-", day);
        if with_time {
            push(" ", hour);
            push(":", minute);
            push(":", second);
        }
    }
}

/// Whether it starts with a year, so that it reads the same in both orders.
pub fn starts_with_a_year(text: &str) -> bool {
    text.as_bytes().first_chunk::<4>().is_some_and(|start| start.iter().all(u8::is_ascii_digit))
}

/// The short way for most dates: `2024-03-05`, `05.03.2024` and the like.
fn read_padded(text: &str, order: Order) -> Option<[u16; 3]> {
    match *text.as_bytes() {
        [y1, y2, y3, y4, b'-' | b'/' | b'.', m1, m2, b'-' | b'/' | b'.', d1, d2] => {
            Some([number([y1, y2, y3, y4])?, number([m1, m2])?, number([d1, d2])?])
        }
        [a1, a2, b'-' | b'/' | b'.', b1, b2, b'-' | b'/' | b'.', y1, y2, y3, y4] => {
            let year = number([y1, y2, y3, y4])?;
            let [first, second] = [number([a1, a2])?, number([b1, b2])?];
            Some(if order == Order::DayFirst { [year, second, first] } else { [year, first, second] })
        }
        _ => None,
    }
}

fn read_date(text: &str, order: Order) -> Option<[u16; 3]> {
    let mut parts = text.split(['-', '/', '.', ' ', ',', '年', '月', '日']).filter(|part| !part.is_empty());
    let (first, second, third, None) = (parts.next()?, parts.next()?, parts.next()?, parts.next()) else { return None };
    let (year, month, day) = match (first.len(), number(first), number(second)) {
        (_, None, _) => (third, month_named(first)?, second),
        (4, _, None) => (first, month_named(second)?, third),
        (_, _, None) => (third, month_named(second)?, first),
        _ if !text.contains(['-', '/', '.', '年']) || text.contains(',') => return None,
        (4, _, Some(month)) => (first, month, third),
        // `1.2.10` is a version.
        _ if text.contains('.') && third.len() == 2 && text.len() != 8 => return None,
        (_, _, Some(month)) if order == Order::DayFirst => (third, month, first),
        (_, Some(month), _) => (third, month, second),
    };
    let year = match (year.len(), number(year)?) {
        (2, year @ ..50) => 2000 + year,
        (2, year) => 1900 + year,
        (4, year) => year,
        _ => return None,
    };
    let day = ["st", "nd", "rd", "th"].iter().find_map(|end| day.strip_suffix(end)).unwrap_or(day);
    on_the_calendar([year, month, number(day)?])
}

fn on_the_calendar(date @ [year, month, day]: [u16; 3]) -> Option<[u16; 3]> {
    let is_in_range = (1500..2400).contains(&year) && month <= 12 && day <= 31;
    (is_in_range && jiff::civil::Date::new(year as i16, month as i8, day as i8).is_ok()).then_some(date)
}

/// Digits alone, with no sign.
fn number(digits: impl AsRef<[u8]>) -> Option<u16> {
    let mut value = 0u16;
    for digit in digits.as_ref() {
        value = value.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as u16)?;
    }
    Some(value)
}

fn month_named(name: &str) -> Option<u16> {
    let is_it = |month: &&str| month.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
    let place = MONTHS.iter().position(is_it)?;
    (name.len() >= 3).then_some(place as u16 + 1)
}

fn read_time(text: &str) -> Option<[u16; 3]> {
    let digits = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    let mut parts = digits.split(':').map(|part| part.parse::<u16>().ok().filter(|part| *part < 60));
    let hour = parts.next()??;
    let minute = parts.next()??;
    let second = parts.next().unwrap_or(Some(0))?;
    let hour = match text[digits.len()..].trim() {
        "" => hour,
        half if half.eq_ignore_ascii_case("am") => hour % 12,
        half if half.eq_ignore_ascii_case("pm") => hour % 12 + 12,
        _ => return None,
    };
    (hour < 24 && parts.next().is_none()).then_some([hour, minute, second])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn times_are_kept_and_other_things_are_no_dates() {
        let read = |text| Moment::read(text, Order::MonthFirst).map(|moment| moment.iso(true));
        assert_eq!(read("3/5/24 1:02 PM").unwrap(), "2024-03-05 13:02:00");
        assert_eq!(read("2024-03-05T00:00:09").unwrap(), "2024-03-05 00:00:09");
        for text in [
            "1.2.10",
            "1 234 567",
            "1,234.56",
            "12:30",
            "555-12-3456",
            "2024-03-05T10:00:00+02:00",
            "13/13/2024",
            "2023-02-29",
            "4/31/2024",
            "函:函",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn every_spelling_gives_the_same_day(year in 1950..2049u16, month in 1..=12usize, day in 1..=28u16) {
            let name = MONTHS[month - 1];
            let short = year % 100;
            let day_first = [format!("{day}/{month}/{year}"), format!("{day:02}.{month:02}.{short:02}"), format!("{day}-{}-{short:02}", &name[..3])];
            let either = [format!("{year}/{month}/{day}"), format!("{year}年{month}月{day}日"), format!("{name} {day}, {year}")];
            let read = day_first.iter().chain(&either).map(|text| Moment::read(text, Order::DayFirst));
            for moment in read.chain([Moment::read(&format!("{month}/{day}/{short:02}"), Order::MonthFirst)]) {
                prop_assert_eq!(moment.unwrap().iso(false), format!("{year}-{month:02}-{day:02}"));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn what_is_read_is_a_real_moment(
            text in crate::fuzz::mangled(&["29.02.2024", "2024-12-31", "3/5/24 1:02:03 PM", "March 3rd, 2024", "2024年3月5日"]),
        ) {
            for order in Order::BOTH {
                if let Some(date) = read_padded(&text, order) {
                    prop_assert_eq!(on_the_calendar(date), read_date(&text, order));
                }
                if let Some(moment) = Moment::read(&text, order) {
                    prop_assert!(moment.iso(true).parse::<jiff::civil::DateTime>().is_ok());
                    prop_assert_eq!(Moment::read(&moment.iso(true), order), Some(moment));
                }
            }
        }
    }
}
