"""Deleting traces, experiments and datasets, with all that holds their text.

The work is split into short transactions, so that other writers get their turns. What says which
traces are meant goes last, so a deletion that was cut short is finished by running it again.
"""

import time
from pathlib import Path

from sqlalchemy import exists, select

from opengrade.models.deletion import Deletion, Selection
from opengrade.models.errors import OpengradeConnectionError
from opengrade.store.home_cleaning import clean_home
from opengrade.store.sql.database import Database
from opengrade.store.sql.deleting.experiments import delete_dataset, delete_experiments
from opengrade.store.sql.deleting.job import Job
from opengrade.store.sql.deleting.traces import delete_selected_traces
from opengrade.store.sql.queries import Part, key_of
from opengrade.store.sql.schema import api_keys, projects, uploads
from opengrade.store.sql.upgrade_safety import backups_of

_UPLOAD_SECONDS = 600
"""An upload that is older was abandoned, and may hold any text."""


class Deleting(Part):
    def __init__(self, database: Database, home: Path) -> None:
        super().__init__(database)
        self._home = home

    def delete(
        self, project_id: str, selection: Selection, dry_run: bool = False, compact: bool = True
    ) -> Deletion:
        with self.database.read() as connection:
            key = key_of(connection, projects, project_id)
            has_keys = bool(connection.scalar(select(exists().select_from(api_keys))))
        job = Job(self.database, project_id, key, selection, Deletion(dry_run))
        if selection.dataset is not None:
            delete_dataset(job, selection.dataset)
        elif selection.experiment_id is None:
            delete_selected_traces(job)
        if selection.experiment_id is not None or (selection.experiments and job.is_prune):
            delete_experiments(job)
        result = job.result
        # What a prune took earlier may still be in a backup or in free space.
        is_personal = selection.user_id is not None or selection.session_id is not None
        if result.deleted or result.trace_ids or is_personal:
            self._list_backups(result)
            if not dry_run:
                self._wipe_free_space(result, compact)
        is_shared = has_keys or not self.database.is_sqlite
        clean_home(self._home, project_id, selection, result, is_shared=is_shared)
        return result

    def _list_backups(self, result: Deletion) -> None:
        for backup in backups_of(self.database.file) if self.database.file else ():
            result.keep(
                f"the backup {backup}",
                "It holds the store as it was before an upgrade. Delete the file.",
            )

    def _wipe_free_space(self, result: Deletion, compact: bool) -> None:
        with self.database.write("uploads") as connection:
            abandoned = uploads.c.created_s < int(time.time()) - _UPLOAD_SECONDS
            connection.execute(uploads.delete().where(abandoned))
        try:
            if compact:
                self.database.compact()
            else:
                self.database.empty_log()
        except OpengradeConnectionError as error:
            result.keep(
                "old copies in the database's free space",
                f"{error} Then run VACUUM on the database.",
            )
