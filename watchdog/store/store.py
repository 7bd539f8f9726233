"""The daemon's hold on its state: all the parts of the store, over one database."""

from dataclasses import dataclass
from typing import Self

from watchdog.engine.records import Records
from watchdog.model.facts import MOST_NAMED, RecordsSetAside
from watchdog.store.database import Database
from watchdog.store.history import History
from watchdog.store.loading import load
from watchdog.store.metadata import Metadata
from watchdog.store.outbox import Outbox
from watchdog.store.recorder import Recorder
from watchdog.store.snoozes import Snoozes
from watchdog.store.write_buffer import WriteBuffer


@dataclass(frozen=True)
class Store:
    """Everything but `snoozes` writes through `writes`, and so shares its transactions."""

    writes: WriteBuffer
    recorder: Recorder
    history: History
    outbox: Outbox
    metadata: Metadata
    snoozes: Snoozes

    @classmethod
    async def load(cls, database: Database) -> tuple[Self, Records, RecordsSetAside | None]:
        """Also returns what the engine starts from, and what could not be read. That is to be announced at once."""
        loaded, writes = await database.run(load), WriteBuffer(database)
        for statement, values in loaded.repairs:
            writes.stage(object(), statement, *values)
        history, outbox = (
            History(writes),
            Outbox(writes, loaded.pending, loaded.last_alert_id, loaded.episodes),
        )
        store = cls(
            writes,
            Recorder(writes, history),
            history,
            outbox,
            Metadata(writes, loaded.metadata),
            Snoozes(database),
        )
        names = loaded.unreadable
        lost = RecordsSetAside(str(database.path), len(names), tuple(names[:MOST_NAMED])) if names else None
        return store, loaded.records, lost

    def save_again(self) -> None:
        """Stages what these parts hold in memory. The engine's records come from the engine."""
        for part in (self.history, self.outbox, self.metadata):
            part.save_again()
