"""Labels as positions."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridsocl.data.names import label

HIDDEN = -1  # in `choice_index` or `context_index`, which as integers cannot be NaN

# Raises InputError, naming the rows of a mask and giving a reason, if the mask has any.
Refuse = Callable[[NDArray[np.bool_], str], None]


def encode(values: Iterable[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Codes into the distinct labels in order of appearance, with HIDDEN for None and NaN."""
    codes, distinct = pd.factorize(np.fromiter(values, object))
    labels: dict[str, int] = {}
    merged = [labels.setdefault(label(value), len(labels)) for value in distinct]
    return np.array([*merged, HIDDEN])[codes], list(labels)
