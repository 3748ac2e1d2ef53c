"""Other programs' ways to read an archive on a disk. Each runs SQL over a table called t."""

import json
from pathlib import Path

import duckdb
import duckdb_extension_delta
from chdb.session import Session
from deltalake import DeltaTable, QueryBuilder


def connect_duckdb():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def duckdb_delta(folder, sql):
    (extension,) = Path(duckdb_extension_delta.__file__).parent.rglob("*.duckdb_extension")
    with connect_duckdb() as connection:
        connection.load_extension(str(extension))
        connection.execute(f"CREATE VIEW t AS FROM delta_scan('{folder}')")
        return connection.execute(sql).fetchall()


def duckdb_glob(folder, sql, by_name=True):
    with connect_duckdb() as connection:
        files = f"read_parquet('{folder}/closed/**/*.parquet', union_by_name = {by_name})"
        connection.execute(f"CREATE VIEW t AS FROM {files}")
        return connection.execute(sql).fetchall()


def delta_rs(folder, sql):
    table = QueryBuilder().register("t", DeltaTable(str(folder))).execute(sql).read_all()
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def clickhouse(*statements):
    """The rows of the last statement."""
    with Session() as session:
        session.query("SET output_format_json_quote_64bit_integers = 0")
        for statement in statements:
            result = session.query(statement, "JSONCompactEachRow")
        return [tuple(json.loads(line)) for line in result.bytes().splitlines()]


def clickhouse_glob(folder, sql):
    return clickhouse(f"WITH t AS (SELECT * FROM file('{folder}/closed/**/*.parquet')) {sql}")


def set_properties(folder, **properties):
    """Changes the table's `delta.` properties, as a user would with another program."""
    named = {f"delta.{name}": str(value) for name, value in properties.items()}
    DeltaTable(str(folder)).alter.set_table_properties(named)
