"""Which column of a table holds what."""

import re
from collections.abc import Iterable

import pandas as pd

from gridsocl.data import column_called, plain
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
# Words that a header may hold among others.
_WORDS = {
    "subject": "subject subj participant ppt ppn proband vp animal mouse rat monkey patient "
    "volunteer",
    "loss": "loss losses lost penalty penalties fee fees cost costs fine punishment deduction tax",
    "miss": "miss missed missing timeout timedout timed late slow "
    "omitted omission valid invalid responded noresponse",
    "time": "rt latency reaction responsetime reactiontime rtime",
    "clock": "onset offset time duration dur start started stop stopped end",
}
_ID_WORDS = {
    "id",
    "no",
    "nr",
    "n",
    "num",
    "number",
    "code",
    "name",
    "index",
    "idx",
    "label",
    "private",
    "public",
}
NONE = "none"


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_called(name: str, kind: str) -> bool:
    return not {*_words(name), plain(name)}.isdisjoint(_WORDS[kind].split())


def _is_usual(name: str, role: str) -> bool:
    """A usual name, or for a subject one such as `participant_no`."""
    rest = _words(name) - _ID_WORDS
    return plain(name) in USUAL_NAMES[role].split() or (
        role == "subject" and len(rest) == 1 and is_called(rest.pop(), role)
    )


def named_column(table: pd.DataFrame, name: str) -> str:
    found = column_called(name, table.columns)
    if found is None:
        raise InputError(f"There is no column {name!r}. {_listing(table)}")
    return found


def signed_column(table: pd.DataFrame, name: str) -> tuple[str, str]:
    """A reward column, and the sign that was put before its name."""
    sign = name[0] if name[:1] in ("+", "-") and name not in table else ""
    return named_column(table, name.removeprefix(sign)), sign


def find_column(
    table: pd.DataFrame, role: str, given: str | None, taken: Iterable[str | None] = ()
) -> str | None:
    """The column for a role: the one named, else the only one with a usual name."""
    is_optional = role not in ("choice", "reward")
    if given is not None:
        return None if is_optional and given.casefold() == NONE else named_column(table, given)
    found = [c for c in table.columns if _is_usual(c, role) and c not in taken]
    found = [named_column(table, column) for column in found]
    if is_optional:
        found = _distinct_groupings(table, found)
    if len(found) == 1 or (is_optional and not found):
        return found[0] if found else None
    advice = f"Name it with `{role}` (--{role} COLUMN)"
    advice += (
        ", which can repeat" * (role in ("block", "reward")) + f", or pass '{NONE}'" * is_optional
    )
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
    names = [name[:40] for name in table.columns]
    return f"The columns are: {', '.join(names[:80])}{', ...' * (len(names) > 80)}."
