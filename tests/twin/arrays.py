"""The arrays that a learner's methods are handed.

A learner is written for arrays over the arms, and tables over [context, arm]. Here each has two
more axes, [path, cell], which are all that a single number has. NumPy's broadcasting then does all
but the reductions, and the choice of a table's row.
"""

import numpy as np


def _over_own_axes(reduction):
    def method(self, axis=None, keepdims=False, **_):
        plain = np.asarray(self)
        own = tuple(range(plain.ndim - 2))
        result = reduction(plain, axis=own if axis is None else own[axis], keepdims=keepdims)
        return result.view(ByArm) if result.ndim > 2 else result

    return method


class ByArm(np.ndarray):
    """An array whose reductions leave the axes [path, cell] alone."""

    sum = _over_own_axes(np.sum)
    mean = _over_own_axes(np.mean)
    max = _over_own_axes(np.max)
    min = _over_own_axes(np.min)

    def __getitem__(self, key):
        if self.ndim >= 3 and isinstance(key, np.ndarray) and key.dtype == int:
            return in_context(np.asarray(self), key).view(ByArm)
        return super().__getitem__(key)

    def __array_function__(self, function, types, args, kwargs):
        result = super().__array_function__(function, types, args, kwargs)
        return result.view(ByArm) if isinstance(result, np.ndarray) else result


def in_context(table, context):
    """Each path's own row of a table. `context` is over [path, 1], and one row stands for all."""
    if len(table) == 1:
        return table[0]
    return np.take_along_axis(table, np.array(context, ndmin=table.ndim), axis=0)[0]


def by_arm(value, n_arms):
    """What a learner returned, as a plain array over [arm, path, cell], or a table of those."""
    if isinstance(value, list | tuple):
        value = np.stack(np.broadcast_arrays(*map(np.atleast_2d, value)))
    value = np.asarray(value, float)
    if value.ndim == 1:
        value = value[:, None, None]
    return value + np.zeros((n_arms, 1, 1))


def for_children(array, count):
    """An array over [..., path, cell], with each path repeated. One path stands for all."""
    return array if array.shape[-2] == 1 else array.repeat(count, -2)
