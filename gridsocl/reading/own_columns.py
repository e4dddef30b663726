"""The columns that `Trials.to_frame` writes for a task, which are read back without being named."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gridsocl.data import column_called
from gridsocl.reading import cells


def own_marks(table: pd.DataFrame, role: str) -> Mapping[str, Any]:
    """The mark for a column that has the role's name, and says true or false on every row."""
    name = column_called(role, table.columns)
    words = {text.casefold() for text in table[name].unique()} if name else set()
    return {str(name): "true"} if "true" in words and words <= {"true", "false"} else {}


def own_by_arm(table: pd.DataFrame, role: str, choice: str) -> list[str]:
    """The columns `role_<arm>`, if there is one for every arm that was chosen."""
    matches = [re.fullmatch(f"{role}[_ .](.+)", name, re.IGNORECASE) for name in table.columns]
    names = [match[0] for match in matches if match]
    if len(names) < 2:
        return []
    arms = {cells.key(match[1]) for match in matches if match}
    chosen = {cells.key(text) for text in table[choice].unique() if not cells.is_empty(text)}
    return names if len(arms) == len(names) and chosen <= arms else []
