"""What a column's heading says that it holds."""

import re
from enum import Enum, auto

from jaxnet.core.errors import require, shortlist

# The seconds in each unit, and how it is spelled.
UNITS = {
    "milliseconds": (1e-3, r"ms"),
    "seconds": (1.0, r"s|secs?|seconds?"),
    "minutes": (60.0, r"mins?|minutes?"),
    "hours": (3600.0, r"h|hrs?|hours?|hp[if]"),
    "days": (86_400.0, r"d|days?|dp[if]"),
    "weeks": (604_800.0, r"wks?|weeks?"),
    "months": (2_629_800.0, r"months?"),
    "years": (31_557_600.0, r"yrs?|years?"),
}
UNIT = "(?:" + "|".join(spelling for _, spelling in UNITS.values()) + ")"
_BRACKETS = r"\s*[(\[](?!.*(?:input|species).$).*[)\]]"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


# In order of preference: T may be a species where another column is called time.
_TIMES = [
    _pattern(
        r"((elapsed|sampl(e|ing)|incubation|collection|date)[ _./]?)?"
        r"time[ _.-]?(s|points?|stamp|elapsed)?"
        rf"([ _./,]*(in[ _.])?{UNIT}\.?|{_BRACKETS}|[ _](after|since|post)[ _-].*)?"
    ),
    _pattern(rf"(?=.{{3}})(?!hp|dp){UNIT}([ _](after|since|post)[ _-].*|{_BRACKETS})?"),
    _pattern(rf"t([ _/]{UNIT}|\s*[(\[]{UNIT}[)\]])?|(?-i:[hd]p[if])"),
    DATE := _pattern(rf"((sampl(e|ing)|collection)[ _.]?)?date({_BRACKETS})?"),
]
_NUMBERED = r"s?[ _.]?(id|no\.?|number|name|#)?"
SAMPLE = _pattern(rf"sample{_NUMBERED}|id")
# These head the names and the numbers of a long table, and are species in a wide one.
NAMES = _pattern(
    r"(species|gene|variable|name|protein|metabolite|analyte|tax(on|a)|otu|asv|target|observable"
    r"|marker|node|molecule|compound|feature|probe|transcript|symbol|reporter|state|key"
    r"|cytokine|hormone|lipid|peptide|organism|genus|orf|locus|component|substance|readout)"
    r"s?[ _.]?(id|name|symbol)?"
)
VALUES = _pattern(
    r"(value|measurement|expression|conc(entration|\.)?|(relative[ _])?abundance|level|count"
    rf"|intensity|amount|signal|reading|mean|y)s?({_BRACKETS})?"
)
ABOUT_VALUES = _pattern(r"s[de]m?|std(ev|err)?|sigma|error|variance|units?|n|cv")
_MARKED = _pattern(r"(.+?)\s*[(\[](input|species)[)\]]")


class Role(Enum):
    SPECIES = auto()
    INPUT = auto()
    RUN = auto()
    KNOCKOUT = auto()
    CLAMP = auto()
    PUSH_START = auto()
    PUSH_END = auto()
    NOTE = auto()


CONDITIONS = Role.KNOCKOUT, Role.CLAMP, Role.PUSH_START, Role.PUSH_END
_ROLES = {
    Role.RUN: _pattern(
        r"(run|trial|sample|experiment|expt|(bio(logical)?|tech(nical)?)?[ _.]?rep(licate)?|series"
        r"|trajectory|condition|subject|patient|mouse|well|batch|population|group|treatment|strain"
        r"|genotype|animal|donor|individual|participant|culture|plate|cell[ _.]?line|flask|tube"
        r"|dish|(bio)?reactor)"
        rf"{_NUMBERED}|id"
    ),
    Role.KNOCKOUT: _pattern(r"(knock(ed)?[ _.-]?out|ko|delet(ed|ion))s?([ _.]?(genes?|species))?"),
    Role.CLAMP: _pattern(r"clamp(ed|s)?([ _.]?(genes?|species))?"),
    Role.PUSH_START: _pattern(r"perturb(ed|ation)[ _.]?(from|start)"),
    Role.PUSH_END: _pattern(r"perturb(ed|ation)[ _.]?(until|to|end)"),
    Role.NOTE: _pattern(r"(note|comment|remark|description)s?"),
}


def role(heading: str) -> Role:
    """Of any column but the time's."""
    if marked := _MARKED.fullmatch(heading):
        return Role.INPUT if marked[2].lower() == "input" else Role.SPECIES
    if DATE.fullmatch(heading):
        return Role.NOTE
    return next((role for role, words in _ROLES.items() if words.fullmatch(heading)), Role.SPECIES)


def species_name(heading: str) -> str:
    return marked[1] if (marked := _MARKED.fullmatch(heading)) else heading


def species_heading(name: str, is_input: bool) -> str:
    """One that is read back as this species."""
    special = (*_TIMES[:2], NAMES, _MARKED, _pattern("unnamed: 0|"))
    plain = role(name) is Role.SPECIES and not any(words.fullmatch(name) for words in special)
    return f"{name} (input)" if is_input else name if plain else f"{name} (species)"


def time_column(header: list[str]) -> int | None:
    worded = [(i, cell) for i, cell in enumerate(header) if cell[:1].isalpha()]
    matches = (i for words in _TIMES for i, cell in worded if words.fullmatch(cell))
    return next(matches, None)


def require_one_time(header: list[str], path: str) -> None:
    clocks = [cell for cell in header if any(words.fullmatch(cell) for words in _TIMES[:2])]
    require(len(clocks) < 2, f"{path} has several time columns: {shortlist(clocks)}. Keep one.")


def unit_in(text: str) -> str | None:
    text = re.sub(r"^time(s\b)?|(after|since|post)[^(\[]*", "", text.lower())
    for word in re.findall(r"[a-z]+", text):
        for unit, (_, spelling) in UNITS.items():
            if re.fullmatch(spelling, word):
                return unit
    return None
