"""Saves and loads the workloads and the policy's state."""

import json
from typing import Any

from pydantic import TypeAdapter

from watchdog.model import Workload
from watchdog.policy.limits import Limits
from watchdog.policy.standing import Standing
from watchdog.policy.state import Past, State
from watchdog.store.ledger import Ledger

WORKLOAD = TypeAdapter(Workload)
STATE = TypeAdapter(State)
LIMITS = TypeAdapter(Limits)
PAST = TypeAdapter(Past)
STANDINGS = TypeAdapter(dict[str, Standing])
STANDINGS_FACT = "conditions of {}"


class Records:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def workloads(self) -> list[tuple[str, Workload, State]]:
        """Each workload with its source and its state."""
        rows = await self._ledger.database.rows(
            "SELECT source, workload, state FROM workloads JOIN states USING (id)"
        )
        return [(source, WORKLOAD.validate_json(w), STATE.validate_json(state)) for source, w, state in rows]

    async def pasts(self) -> dict[str, Past]:
        rows = await self._ledger.database.rows("SELECT lineage, past FROM pasts")
        return {lineage: PAST.validate_json(past) for lineage, past in rows}

    def put_workload(self, source: str, workload: Workload, limits: Limits) -> None:
        values = (
            workload.id,
            workload.lineage,
            source,
            WORKLOAD.dump_json(workload).decode(),
            LIMITS.dump_json(limits).decode(),
        )
        self._ledger.stage(
            ("workloads", workload.id), "REPLACE INTO workloads VALUES (?, ?, ?, ?, ?)", *values
        )

    def put_state(self, workload_id: str, state: State, view: dict[str, Any]) -> None:
        values = (workload_id, STATE.dump_json(state).decode(), json.dumps(view))
        self._ledger.stage(("states", workload_id), "REPLACE INTO states VALUES (?, ?, ?)", *values)

    def forget(self, workload_id: str) -> None:
        self._ledger.stage(("workloads", workload_id), "DELETE FROM workloads WHERE id = ?", workload_id)
        self._ledger.stage(("states", workload_id), "DELETE FROM states WHERE id = ?", workload_id)

    def put_past(self, lineage: str, past: Past | None) -> None:
        if past is None:
            self._ledger.stage(("pasts", lineage), "DELETE FROM pasts WHERE lineage = ?", lineage)
        else:
            values = (lineage, PAST.dump_json(past).decode())
            self._ledger.stage(("pasts", lineage), "REPLACE INTO pasts VALUES (?, ?)", *values)

    def forget_pins(self, lineage: str) -> None:
        """Those of a cloud machine that is long gone, and of each of its runs."""
        statement = "DELETE FROM pins WHERE identity = ?1 OR substr(identity, 1, length(?1) + 1) = ?1 || ':'"
        self._ledger.stage(("pins", lineage), statement, lineage)
