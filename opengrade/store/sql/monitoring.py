"""What a monitor keeps between its checks, and the alerts that it raised."""

from typing import Any

import orjson
from sqlalchemy import select

from opengrade.models.plain import dumps
from opengrade.models.traces import Alert
from opengrade.store.sql.inserts import REPLACE, insert_rows
from opengrade.store.sql.queries import Part, key_of, page
from opengrade.store.sql.schema import alerts, projects, states, storable


class Monitoring(Part):
    def get_state(self, project_id: str, name: str) -> dict[str, Any] | None:
        with self.database.read() as connection:
            key = key_of(connection, projects, project_id)
            body = connection.scalar(select(states.c.body).filter_by(project_key=key, name=name))
        return None if body is None else dict(orjson.loads(body))

    def put_state(self, project_id: str, name: str, state: dict[str, Any]) -> None:
        with self.database.write(project_id) as connection:
            key = key_of(connection, projects, project_id)
            insert_rows(connection, states, [(key, storable(name), dumps(state))], REPLACE)

    def add_alert(self, project_id: str, alert: Alert) -> bool:
        with self.database.write(project_id) as connection:
            key = key_of(connection, projects, project_id)
            if connection.execute(select(alerts).filter_by(project_key=key, id=alert.id)).first():
                return False
            row = key, storable(alert.id), alert.created_ns, dumps(alert)
            insert_rows(connection, alerts, [row])
            return True

    def list_alerts(
        self, project_id: str, since_ns: int = 0, limit: int | None = 100
    ) -> list[Alert]:
        query = select(alerts.c.body).where(alerts.c.created_ns >= since_ns)
        query = query.order_by(alerts.c.created_ns.desc(), alerts.c.id)
        with self.database.read() as connection:
            query = query.where(alerts.c.project_key == key_of(connection, projects, project_id))
            bodies = connection.scalars(page(query, 0, limit))
            return [Alert(**orjson.loads(body)) for body in bodies]
