"""Narrows a `StateReader` to some workloads, so that whatever is read through it knows of no others."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from watchdog.store.reader import StateReader
from watchdog.store.schema import HISTORY_TABLES

# For each table that names workloads: how to find a row's owner, and its lineage.
_TABLES = {
    "states": ("view", "$.owner", "(SELECT lineage FROM main.workloads WHERE id = states.id)"),
    "runs": ("workload", "$.owner", "json_extract(workload, '$.lineage')"),
    "alerts": ("alert", "$.subject.owner", "lineage"),
    "previous_runs": ("record", "$.subject.owner", "lineage"),
    "conditions": ("record", "$.subject.owner", "json_extract(record, '$.subject.lineage')"),
}
_WITHIN = "{} IN (SELECT value FROM temp.scope, json_each(scope.{}))"


@dataclass(frozen=True)
class Scope:
    """Which workloads are meant. `None` leaves one of the two open, and the empty owner is that of the unowned."""

    owners: Collection[str] | None = None
    lineages: Collection[str] | None = None

    def has_owner(self, owner: str | None) -> bool:
        return self.owners is None or (owner or "") in self.owners

    def narrow(self, reader: StateReader) -> None:
        """Hides the reader's tables behind views of the same names. The file must be of the present format."""
        if self.owners is None and self.lineages is None:
            return
        execute = reader.connection.execute
        values = [json.dumps(list(each or ())) for each in (self.owners, self.lineages)]
        execute("CREATE TEMP TABLE scope AS SELECT ? AS owners, ? AS lineages", values)
        for table, (column, path, lineage) in _TABLES.items():
            tests = [f"json_valid({column})"]
            if self.owners is not None:
                tests.append(_WITHIN.format(f"coalesce(json_extract({column}, '{path}'), '')", "owners"))
            if self.lineages is not None:
                tests.append(_WITHIN.format(lineage, "lineages"))
            # CASE keeps the order: json_extract fails on a damaged row.
            where = f"CASE WHEN {tests[0]} THEN {' AND '.join(tests[1:])} END"
            execute(f"CREATE TEMP VIEW {table} AS SELECT * FROM main.{table} WHERE {where}")
        is_theirs = "EXISTS (SELECT 1 FROM temp.runs WHERE key = run)"
        execute(f"CREATE TEMP VIEW totals AS SELECT * FROM main.totals WHERE {is_theirs}")
        # Any other history is about the whole fleet, and none of it is shown.
        for table in set(HISTORY_TABLES) - {*_TABLES, "totals", "samples"}:
            execute(f"CREATE TEMP VIEW {table} AS SELECT * FROM main.{table} WHERE false")


def present_owners(reader: StateReader) -> dict[str, str | None]:
    """Returns the owner of each running workload, by its lineage. An alert has the owner of its own time."""
    query = "SELECT lineage, json_extract(view, '$.owner') FROM workloads NATURAL JOIN states WHERE json_valid(view)"
    return dict(reader.connection.execute(query))
