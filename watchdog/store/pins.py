"""Host keys pinned at first use. They are read at each login, so `forget-key` needs no restart."""

from watchdog.store.database import Database
from watchdog.store.schema import StoreError


class StoredPins:
    """The table of pins, which is the same in every format."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: dict[str, str] = {}

    async def pin(self, identity: str) -> str | None:
        # ssh puts a host's name in lower case, and a pin may have been made on it as it was written.
        rows = await self._database.rows(
            "SELECT key FROM pins WHERE identity = ?1 COLLATE NOCASE ORDER BY identity != ?1", identity
        )
        return str(rows[0][0]) if rows else self._unsaved.get(identity)

    async def set_pin(self, identity: str, name: str, key: str) -> None:
        try:
            await self._database.write([("REPLACE INTO pins VALUES (?, ?, ?)", (identity, name, key))])
        except StoreError:
            self._unsaved[identity] = key  # A full disk must not keep a new machine from being watched.

    async def names(self) -> list[str]:
        return [name for (name,) in await self._database.rows("SELECT DISTINCT name FROM pins ORDER BY name")]

    async def forget(self, name: str) -> list[str]:
        """Drops the pins of a machine, given by its name or address. Returns what they were pinned on."""
        found = [
            identity
            for identity, its_name in await self._database.rows("SELECT identity, name FROM pins")
            if name == its_name
            or name.lower() in (identity.lower(), identity.lower().rpartition(">")[2].rpartition(":")[0])
        ]
        await self._database.write([("DELETE FROM pins WHERE identity = ?", (each,)) for each in found])
        return found
