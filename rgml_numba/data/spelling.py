"""Which spellings are one level of a category, and which stand for no value."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

GAP, RARE = "(Missing)", "(Rare)"
"""Levels of our own."""

_SHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
WORD_GAPS = frozenset(("", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "?", *_SHEET_ERRORS))
MISSING_MARKS = WORD_GAPS | {"na", "nat", "none", "-", "--", "–", "—", "."}
"""What stands for a gap among numbers or dates. Among words, those that `WORD_GAPS` lacks can be answers."""

NARROW = dict(zip(range(0xFF01, 0xFF5F), range(0x21, 0x7F), strict=True))  # NFKC would also make 10³ into 103

_SAME = {"false": "0", "true": "1"} | dict.fromkeys(WORD_GAPS, GAP)
_WHOLE = re.compile(r"(-?)0*([0-9]+)(\.0+)?")
_FULL_STOP = re.compile(r"[^.]*[^\W\d]\.")
_GENOTYPE = re.compile(r"(([a-z])\2)+")
_SLIP_SHARE = 0.1


def spelling_of(text: str) -> str:
    """Less what never tells levels apart: outer spaces, the width of letters, and 1 from 01, 1.0 or true."""
    text = text.strip() if text.isascii() else unicodedata.normalize("NFC", text.translate(NARROW).strip())
    return whole[1] + whole[2] if (whole := _WHOLE.fullmatch(text)) else _SAME.get(text.lower(), text)


def folded(spelling: str) -> str:
    """Less what may be a slip, too: case and a final full stop."""
    if spelling in (GAP, RARE):
        return spelling
    level = unicodedata.normalize("NFC", spelling.casefold())
    return level[:-1] if level.endswith(".") and _FULL_STOP.fullmatch(level) else level


def level_names(sizes: Mapping[str, int], slips: bool = True) -> dict[str, str]:
    """The level of each spelling, given its number of rows. It is folded unless that would join two levels.

    Spellings that fold alike are `slips` of one level if all but one are rare, or if most words of the column
    come in several. AA, Aa and aa are not, nor any that would leave the column with a single level.
    """
    groups = defaultdict[str, list[str]](list)
    for spelling in sizes.keys() - {GAP}:
        groups[folded(spelling)].append(spelling)
    n_varying = sum(len(group) > 1 for level, group in groups.items() if len(set(level)) > 2 or level == "no")
    is_careless = n_varying > 1 and 2 * n_varying >= len(groups)  # short codes, whose case may matter, aside

    def are_one(level: str) -> bool:
        second, first = sorted(sizes[spelling] for spelling in groups[level])[-2:]
        may_join = slips and len(groups) > 1 and not _GENOTYPE.fullmatch(level)
        return may_join and (is_careless or second <= max(1, _SLIP_SHARE * first))

    names = {GAP: GAP}
    for level, group in groups.items():
        names |= dict.fromkeys(group, level) if len(group) == 1 or are_one(level) else {s: s for s in group}
    return names


def level_finder(levels: Sequence[str]) -> Callable[[str], int]:
    """A function for the position of a text's level, or −1. Another case finds its level if only one fits."""
    exact = {level: place for place, level in enumerate(levels)}
    keys = [folded(spelling_of(level)) for level in levels]
    counts = Counter(keys)
    loose = {key: place for place, key in enumerate(keys) if counts[key] == 1}

    def place_of(text: str) -> int:
        if (spelling := spelling_of(text)) == GAP:
            return exact.get(text.strip().lower(), exact.get(GAP, loose.get(GAP, -1)))
        if (level := folded(spelling)) in MISSING_MARKS and level not in counts:
            return place_of(GAP)  # libraries differ in what they read as a gap
        return exact.get(text.strip(), exact.get(spelling, loose.get(level, -1)))

    return place_of


def is_na_a_code(levels: Collection[str]) -> bool:
    """Whether NA stands among codes like itself, as for Namibia or North America, and not for a gap."""
    codes = [level for level in levels if level.lower() not in MISSING_MARKS]
    is_like = all(code.isalpha() and code.isupper() for code in codes) and {*codes} != {"YES", "NO"}
    return is_like and any(len(code) == 2 for code in codes)
