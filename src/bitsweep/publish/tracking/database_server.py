"""Checking a store on a database server, such as PostgreSQL, before MLflow opens it.

MLflow would wait minutes for a server that is down, and may migrate an older schema unasked, which would lock
out the MLflow that the rest of a team uses.
"""

from __future__ import annotations

from bitsweep.core import redaction
from bitsweep.core.errors import UserError
from bitsweep.publish.tracking import schema_internals

# SQLAlchemy's default for postgresql:// is the first from its release 2.1, and the second before.
_POSTGRES_DRIVERS = {"psycopg": "'psycopg[binary]'", "psycopg2": "psycopg2-binary"}


def check(uri: str) -> bool:
    """Raise unless this MLflow can use the database as it is. Tell whether it holds a store already."""
    import sqlalchemy

    shown = redaction.redact(uri)
    try:
        engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    except ModuleNotFoundError as error:
        package = _POSTGRES_DRIVERS.get(error.name or "")
        remedy = f": `pip install {package}`, or bitsweep's extra `postgres`" if package else ""
        raise UserError(f"{shown} needs the driver {error.name}, which is not installed{remedy}") from None
    with engine.connect() as connection:
        has_table = sqlalchemy.inspect(connection).has_table(schema_internals.REVISION_TABLE)
        revision = connection.scalar(sqlalchemy.text(schema_internals.REVISION_QUERY)) if has_table else None
    age = schema_internals.age(revision)
    if age == "older":
        raise UserError(
            f"{shown} is from an older MLflow, and was left as it is: "
            "log through that MLflow's server, or back it up and run `mlflow db upgrade` on it"
        )
    if age == "newer":
        raise UserError(f"{shown} is from a newer MLflow than this one: `pip install --upgrade mlflow`")
    return age == "current"
