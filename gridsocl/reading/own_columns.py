"""The columns that `Trials.to_frame` writes for a task, which are read back without being named."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gridsocl.reading import cells


def own_marks(table: pd.DataFrame, role: str) -> Mapping[str, Any]:
    """The mark for a column that has the role's very name, and says true or false on every row."""
    if list(table.columns).count(role) != 1:
        return {}
    words = {text.casefold() for text in table[role].unique()}
    return {role: "true"} if "true" in words and words <= {"true", "false"} else {}


def own_by_arm(table: pd.DataFrame, role: str, choice: str) -> list[str]:
    """The columns `role_<arm>`, if there is one for every arm that was chosen."""
    start = f"{role}_"
    names = [name for name in table.columns if name.startswith(start)]
    arms = {cells.key(name.removeprefix(start)) for name in names}
    chosen = {cells.key(text) for text in table[choice].unique() if not cells.is_empty(text)}
    return names if len(arms) == len(names) > 1 and chosen <= arms else []
