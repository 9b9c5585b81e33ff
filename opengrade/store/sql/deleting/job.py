"""One deletion under way."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from sqlalchemy import Connection

from opengrade.models.deletion import Deletion, Selection
from opengrade.store.sql.database import Database


@dataclass
class Job:
    """What was asked for, and the result so far. A dry run takes the same steps, but counts."""

    database: Database
    project_id: str
    project_key: int
    selection: Selection
    result: Deletion
    emptied: set[str] = field(default_factory=set)
    """The ids of the experiments that went with the last of the traces that they scored."""
    sources: set[str] = field(default_factory=set)
    """The ids of the traces from which test cases were made, which stay."""

    @property
    def is_dry(self) -> bool:
        return self.result.dry_run

    @property
    def is_prune(self) -> bool:
        return self.selection.before_ns is not None

    def step(self, scope: str) -> AbstractContextManager[Connection]:
        """A transaction for one step, or a reader in a dry run."""
        return self.database.read() if self.is_dry else self.database.write(scope)
