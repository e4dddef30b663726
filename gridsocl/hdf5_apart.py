"""Parses an HDF5 file that may be damaged. `hdf5` runs this as a process of its own.

It takes the file's bytes on its input, and the seconds that it may spend as its argument. It
writes out the variables and attributes, or the library's complaint. It imports little, to start
quickly.
"""

import faulthandler
import io
import pickle
import sys
from collections.abc import Mapping
from typing import Any

import h5netcdf
import h5py  # noqa: F401  # loaded before the clock starts


def _attributes(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in attrs.items()}


def _contents(content: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    with h5netcdf.File(io.BytesIO(content), "r", phony_dims="sort", decode_vlen_strings=True) as f:
        if "gridsocl_kind" not in f.attrs:
            return {}, {}
        variables = {}
        for name, variable in f.variables.items():
            values = variable[...]
            if variable.dtype is str or values.dtype == object:
                values = values.astype(str)
            variables[name] = variable.dimensions, values, _attributes(variable.attrs)
        return variables, _attributes(f.attrs)


if __name__ == "__main__":
    given = sys.stdin.buffer.read()
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)  # even from inside C code
    try:
        answer = pickle.dumps(_contents(given))
    except Exception as error:  # damage can raise any kind
        answer = pickle.dumps(str(error) or type(error).__name__)
    faulthandler.cancel_dump_traceback_later()
    sys.stdout.buffer.write(answer)
