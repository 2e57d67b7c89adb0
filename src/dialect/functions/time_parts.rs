//! The names of the parts of a time.

/// The usual name of each part comes first. A plural in `s` needs no entry.
const SPELLINGS: [&str; 17] = [
    "year y yr",
    "month mon",
    "day d dayofmonth",
    "decade dec",
    "century cent centuries",
    "millennium mil millennia millenium",
    "hour h hr",
    "minute m min",
    "second s sec",
    "millisecond ms msec msecond",
    "microsecond us usec usecond",
    "nanosecond ns nsec",
    "week w weekofyear",
    "quarter qtr",
    "dow dayofweek weekday",
    "doy dayofyear",
    "isoyear",
];

/// An unknown name stays as it is.
pub fn usual_name(written: &str) -> String {
    let written = written.trim_matches(['\'', '"']).to_lowercase();
    let find = |name: &str| SPELLINGS.iter().find(|all| all.split(' ').any(|known| known == name));
    let found = find(&written).or_else(|| find(written.strip_suffix('s')?));
    found.and_then(|all| all.split(' ').next()).map_or(written, String::from)
}
