"""Times as numbers, amounts such as 30 min, clock times or dates."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxnet.io.tables import Table
from jaxnet.io.tables.cells import MISSING, is_number, read_number
from jaxnet.io.trajectories.headings import DATE, UNIT, UNITS, unit_in

_COUNT = r"-?\d+(?:[.,]\d+)?"
_AMOUNT = rf"(?:t(?:ime)?[ _=]*)?({_COUNT})[ _]?({UNIT})|(t|time|{UNIT})[ _=]*({_COUNT})"
_IN_HEADING = re.compile(rf"(?<![^\W_])(?:{_AMOUNT})(?![^\W_])", re.IGNORECASE)
_CLOCK = re.compile(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*([ap]m)?", re.IGNORECASE)
_DATE = re.compile(
    r"(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|[^\W\d]{3,9} \d{1,2},? \d{4})(?:(?:T|,? +)(\d.*))?"
)
_DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
]


class Times(NamedTuple):
    """A time per row. Dates are `absolute`: seconds since 1970, until `on_clock_of` runs."""

    values: np.ndarray
    unit: str | None
    words: str
    absolute: bool = False

    def on_clock_of(self, run: np.ndarray) -> np.ndarray:
        """In the unit, with dates counted from each run's first."""
        if not self.absolute or not self.unit:
            return self.values
        starts = pd.Series(self.values).groupby(run).transform("min").to_numpy()
        return (self.values - starts) / UNITS[self.unit][0]


def is_time(cell: str) -> bool:
    forms = (_IN_HEADING, _CLOCK, _DATE)
    return cell.lower() not in MISSING and (
        is_number(cell) or any(f.fullmatch(cell) for f in forms)
    )


def split_heading(heading: str) -> tuple[str, str] | None:
    """The time and the run in a sample's name, such as WT_30min_rep2."""
    if is_time(heading):
        return heading, ""
    # D1 or S2 within a name is more likely a donor or a sample than a day or a second.
    found = [
        time for time in _IN_HEADING.finditer(heading) if (time[3] or "t").lower() not in "dhs"
    ]
    if len(found) != 1:
        return None
    return found[0][0], heading[: found[0].start()] + heading[found[0].end() :]


def read_times(table: Table, column: int) -> Times:
    heading = table.header[column]
    unit, words = unit_in(heading), f"time from {heading!r}"
    codes, texts = (None, []) if table.is_numeric(column) else table.codes(column)
    first = next((text for text in texts if not is_number(text) or _DATE.fullmatch(text)), None)
    if first is None or codes is None:
        times = Times(table.numbers(column), unit, words)
    elif _DATE.fullmatch(first):
        times = _dates(table, column, np.asarray(texts), codes, words)
    elif _CLOCK.fullmatch(first):
        times = _clock_times(table, column, np.array([_seconds(t) for t in texts])[codes], words)
    else:
        times = _amounts(table, column, np.asarray(texts), codes, words)
    table.refuse(~np.isfinite(times.values), column, "is no time, and every row needs one")
    return times


def _amounts(table: Table, column: int, texts: np.ndarray, codes: np.ndarray, words: str) -> Times:
    counts, units = np.full(len(texts), np.nan), []
    for place, text in enumerate(texts):
        amount = _IN_HEADING.fullmatch(text)
        count, unit = (amount[1] or amount[4], amount[2] or amount[3]) if amount else (text, "")
        units.append(unit_in(unit))
        try:
            counts[place] = read_number(count, table.decimal)
        except ValueError:
            table.refuse(codes == place, column, "is no time")
    headed = unit_in(table.header[column])
    known = [unit for unit in UNITS if unit in units]
    if len(known) > 1 and not headed:
        bare = np.array([unit is None for unit in units]) & (np.abs(counts) > 0)
        table.refuse(bare[codes], column, "has no unit, and the other times have several")
    if not known:
        return Times(counts[codes], headed, words)
    unit = headed or known[0]
    scales = [UNITS[own or unit][0] / UNITS[unit][0] for own in units]
    return Times((counts * scales)[codes], unit, f"{words}, in {unit}")


def _seconds(text: str) -> float:
    if not (clock := _CLOCK.fullmatch(text)):
        return 0.0 if text == "0" else np.nan
    sign, hours, minutes, seconds, half = clock.groups("0")
    hours = int(hours) if half == "0" else int(hours) % 12 + 12 * (half.lower() == "pm")
    return (3600 * hours + 60 * int(minutes) + float(seconds.replace(",", "."))) * (-1) ** len(sign)


def _clock_times(table: Table, column: int, seconds: np.ndarray, words: str) -> Times:
    table.refuse(np.isnan(seconds), column, "is no time of the form h:mm or h:mm:ss")
    heading = table.header[column]
    for day in (i for i, other in enumerate(table.header) if DATE.fullmatch(other)):
        if day != column and (dates := read_times(table, day)).absolute:
            both = f"time from {table.header[day]!r} and {heading!r}"
            return _absolute(dates.values + seconds, both)
    if seconds.max() < 86_400 and seconds[0] > seconds.min():
        overnight = np.diff(seconds, prepend=0) < -43_200
        table.refuse(overnight, column, "may be past midnight; add a column with the date")
    unit = unit_in(heading) or "hours"
    two_parts = table.texts(column).str.count(":").max() == 1
    if two_parts and (unit == "minutes" or "mm:ss" in heading.lower()):
        return Times(seconds / 3600, "minutes", f"{words}, as minutes:seconds in minutes")
    return Times(seconds / UNITS[unit][0], unit, f"{words}, as hours:minutes in {unit}")


def _dates(table: Table, column: int, texts: np.ndarray, codes: np.ndarray, words: str) -> Times:
    parts = pd.Series(texts, dtype=object).str.extract(f"^(?:{_DATE.pattern})$").fillna("")
    readings = [pd.to_datetime(parts[0], format=form, errors="coerce") for form in _DATE_FORMATS]
    days = max(readings, key=pd.Series.count)
    table.refuse(days.isna().to_numpy()[codes], column, "is no date like the others")
    for other in (reading for reading in readings if reading.notna().all()):
        ambiguous = (other != days).to_numpy()[codes]
        table.refuse(ambiguous, column, "may have its day or its month first; write 2024-01-31")
    stamps = days.dt.strftime("%Y-%m-%d ") + parts[1]
    exact = pd.to_datetime(stamps.str.strip(), format="mixed", utc=True, errors="coerce")
    table.refuse(exact.isna().to_numpy()[codes], column, "has no valid time of day")
    return _absolute(
        (exact - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()[codes], words
    )


def _absolute(seconds: np.ndarray, words: str) -> Times:
    unit = "hours" if (seconds % 86_400).any() else "days"
    return Times(seconds, unit, f"{words}, in {unit} since each run's start", True)
