"""Which column of a table holds what."""

import re
from collections.abc import Iterable

import pandas as pd

from gridsocl.errors import InputError

USUAL_NAMES = {
    "choice": "choice choices action response arm chosen chosenarm chosenoption option deck key",
    "reward": "reward rewards outcome rewarded payoff feedback points",
    "subject": (
        "subject subjects subjid subjectid subj sub subid sbj sid participant participantid pid "
        "ppt pp id user userid person workerid prolificid prolificpid subjectnumber subjectnr "
        "subjnum subjectno participantnumber participantcode"
    ),
    "block": (
        "block blocks blockid blocknumber blocknum blocknr blockno blockindex blk run runid game "
        "session sessionid episode"
    ),
    "trial": "trial trialid trialnr trialno trialnum trialnumber trialindex",
}
NONE = "none"


def plain(name: object) -> str:
    """A header without its case, padding or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def named_column(table: pd.DataFrame, name: str) -> str:
    found = [c for c in table.columns if c == name.strip()]
    found = found or [c for c in table.columns if plain(c) == plain(name)]
    if len(found) > 1:
        raise InputError(f"Several columns are called {name!r}. Rename all but one.")
    if not found:
        raise InputError(f"There is no column {name!r}. {_listing(table)}")
    return str(found[0])


def find_column(
    table: pd.DataFrame, role: str, given: str | None, taken: Iterable[str | None] = ()
) -> str | None:
    """The column for a role: the one named, else the only one with a usual name."""
    is_optional = role not in ("choice", "reward")
    if given is not None:
        return None if is_optional and given.casefold() == NONE else named_column(table, given)
    usual = USUAL_NAMES[role].split()
    found = [c for c in table.columns if plain(c) in usual and c not in taken]
    found = [named_column(table, column) for column in found]
    if is_optional:
        found = _distinct_groupings(table, found)
    if len(found) == 1 or (is_optional and not found):
        return found[0] if found else None
    advice = f"Name it with `{role}` (--{role} COLUMN)"
    advice += ", which can repeat" * (role == "block") + f", or pass '{NONE}'" * is_optional
    problem = f"could be {' or '.join(map(repr, found))}" if found else "was not found"
    raise InputError(f"The {role} column {problem}. {advice}. {_listing(table)}")


def _distinct_groupings(table: pd.DataFrame, columns: list[str]) -> list[str]:
    """Drop columns that say nothing, or that group the rows just as an earlier one does."""
    groupings: dict[bytes, str] = {}
    for column in columns:
        codes, values = pd.factorize(table[column])
        if list(values) != [""]:
            groupings.setdefault(codes.tobytes(), column)
    varied = [column for column in groupings.values() if table[column].nunique() > 1]
    return varied or list(groupings.values())


def _listing(table: pd.DataFrame) -> str:
    return f"The columns are: {', '.join(map(str, table.columns))}."
