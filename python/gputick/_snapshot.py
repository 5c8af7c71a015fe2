"""A profiler's statistics, as a table, as rows and as a data frame."""

import html
from typing import Any

from . import _native

Row = dict[str, Any]


class Snapshot:
    """A profiler's statistics at one moment. It prints as a table."""

    rows: list[Row]
    """Each device's row, then each of its tracks', then each of its labels'.

    A time such as `total_ns` is None where nothing was timed. Beside it, `total_basis` says whether
    it is "exact", "estimated" from a sample, or "observed" of the timed spans only.
    """

    paths: list[Row]
    """A row for each path of nested labels, parents first, with its own and its total time."""

    counts: dict[str, int]
    """What has become of every span since the profiler was made."""

    def __init__(self, native: _native.Snapshot) -> None:
        self._native = native
        data = native.to_dict()
        self.rows = [_BLANK_ROW | _flatten(row) for row in data["rows"]]
        self.paths = [_BLANK_PATH | _flatten(row) for row in data["paths"]]
        self.counts = data["counts"]

    def row(self, track: str, label: str) -> Row:
        """The row of `label` on `track`; the first device's, if several have one."""
        for row in self.rows:
            if (row["track"], row["label"]) == (track, label):
                return row
        raise KeyError((track, label))

    def tree(self) -> str:
        """The `paths` as a table."""
        return self._native.tree()

    def to_pandas(self) -> Any:
        """The labels' rows as a `pandas.DataFrame`. Tracks' and devices' would count time twice."""
        import pandas

        rows = [row for row in self.rows if row["label"] is not None]
        return pandas.DataFrame(rows, columns=None if rows else list(_BLANK_ROW))

    def __repr__(self) -> str:
        return str(self._native)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _blank(names: str, times: list[str]) -> Row:
    """A row's columns, which are there whether or not anything was timed."""
    columns = [f"{time}_{part}" for time in times for part in ("ns", "basis")]
    return dict.fromkeys(["device", "simulated", "track", "label", *names.split(), *columns])


_BLANK_PATH = _blank("depth timed", ["total", "own"])
_BLANK_ROW = _blank(
    "count timed lost",
    ["total", "busy", "proven_work", "idle", "min", "max", "proven_work_of_max"]
    + [f"{of}_p{share}" for of in ("duration", "queue_delay") for share in (50, 90, 99, 999)],
)


def _flatten(nested: Row, prefix: str = "") -> Row:
    flat: Row = {}
    for key, value in nested.items():
        if key == "device":
            flat[key] = f"{value['backend']}:{value['ordinal']}"
            flat["simulated"] = value["simulated"]
        elif isinstance(value, dict) and "nanos" in value:
            flat[f"{prefix}{key}_ns"] = value["nanos"]
            flat[f"{prefix}{key}_basis"] = value["basis"]
        elif isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}_")
        elif value is not None:
            flat[prefix + key] = value
    return flat
