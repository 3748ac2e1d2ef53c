"""Tables that several suites use, and ways to look at them."""

# A column for each type, with ordinary values and awkward ones that every format can hold.
EVERY_TYPE = {
    "boolean": ["true", "false"],
    "smallint": ["-32768", "32767"],
    "integer": ["-2147483648", "0"],
    "bigint": ["-9223372036854775808", "9007199254740993"],
    "real": ["1.17549435e-38", "NaN", "-0"],
    "double precision": ["0.30000000000000004", "-Infinity", "5e-324"],
    "numeric(12,3)": ["-999999999.999", "0.001"],
    "numeric(38,10)": ["1234567890123456789012345678.0123456789", "5000000000.000001"],
    "numeric(50,20)": ["123456789012345678901234567890.00000000000000000001"],
    "numeric": ["1.500", "1e40", "NaN"],
    "money": ["-1234.56"],
    "text": ["", "NULL", "\\N", 'a\tb\n"c",\r\\.', " é😀 "],
    "varchar(5)": ["00501", "ab "],
    "char(4)": ["a", ""],
    '"char"': ["x"],
    "name": ["Some Name"],
    "bytea": ["\\x", "\\x00ff5c0a"],
    "date": ["0001-01-01", "9999-12-31", "0044-03-15 BC"],
    "time": ["00:00", "23:59:59.999999"],
    "timetz": ["12:00+05:45"],
    "timestamp": ["1969-12-31 23:59:59.999999", "12345-01-01"],
    "timestamp(3) with time zone": ["2024-03-31 02:30:00.123+02"],
    "interval": ["-1 year +2 days -03:04:05.000006", "36 hours"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ['{"a": 1,  "a": 1e400}', "null", '"text"'],
    "jsonb": ['{"n": 123456789012345678901234567890.10}', "null", "[]"],
    "xml": ["<a>1</a><b/>"],
    "inet": ["10.0.0.1", "::1/64"],
    "cidr": ["10.0.0.0/8"],
    "macaddr": ["08:00:2b:01:02:03"],
    "bit(3)": ["010"],
    "varbit": ["", "0011"],
    "point": ["(0.1,1e300)"],
    "box[]": ["{(1,1),(0,0);(3,3),(2,2)}"],
    "tsvector": ["'a':1 'b c':2"],
    "int4range": ["empty", "[1,)"],
    "tstzrange": ["[2024-01-01,2024-02-01)"],
    "oid": ["4294967295"],
    "pg_lsn": ["16/B374D848"],
    "integer[]": ["{}", "{1,NULL}"],
    "text[]": ['{"","NULL",NULL,"a,\\"b"}'],
    "numeric(5,2)[]": ["{1.50}"],
    "date[]": ["{2024-02-29}"],
    "bytea[]": ['{"\\\\x00"}'],
    "uuid[]": ["{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}"],
    "jsonb[]": ['{"{\\"a\\": 1}"}'],
}

# Values of a type that its Arrow form cannot hold.
MISFITS = {
    "numeric(10,2)": ["1.25", "NaN"],
    "date": ["2024-01-01", "infinity", "-infinity"],
    "time": ["01:00", "24:00"],
    "timestamp": ["2024-01-01", "-infinity", "294276-12-31 23:59:59.999999"],
    "timestamptz": ["2024-01-01", "infinity"],
    "integer[]": ["{1}", "{{1,2},{3,4}}", "[0:1]={5,6}"],
}


def create_samples(db, samples, table="samples", suffix=""):
    """Column c0 has the first type's values, then NULLs, and so on."""
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(samples))
    db.run(f"CREATE TABLE {table} (id integer, {columns}) {suffix}")
    for row in range(max(map(len, samples.values())) + 1):
        cells = [values[row] if row < len(values) else None for values in samples.values()]
        db.run(f"INSERT INTO {table} VALUES (%s{', %s' * len(cells)})", [row, *cells])


def create_numbers(db, rows, table="numbers", suffix=""):
    """About 130 bytes a row; 100,000 are enough to be cut into ranges."""
    db.run(f"CREATE TABLE {table} (id integer PRIMARY KEY, amount integer, filler text) {suffix}")
    db.run(
        f"INSERT INTO {table} SELECT i, 100, repeat(md5(i::text), 3)"
        f" FROM generate_series(1, {rows}) i"
    )


def contents(db, table):
    """Every row as the server spells it, in order."""
    return sorted(row for (row,) in db.rows(f"SELECT whole::text FROM {table} whole"))


def checksum(db, table):
    return db.rows(f"SELECT count(*), sum(hashtext(whole::text)) FROM {table} whole")[0]


def columns_of(db, table):
    return db.rows(
        "SELECT attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute"
        " WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        [table],
    )


def relations(db):
    """Whatever is in the users' schemas, hidden and temporary tables included."""
    return sorted(
        name
        for (name,) in db.rows(
            "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            " WHERE c.oid >= 16384 AND nspname !~ '^pg_(toast|aoseg|bitmap|catalog)'"
            " AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')"
        )
    )


def caravan_sessions(db, condition="true"):
    """The process ids of Caravan's sessions in this database."""
    return [
        pid
        for (pid,) in db.rows(
            "SELECT pid FROM pg_stat_activity WHERE application_name = 'caravan'"
            f" AND datname = current_database() AND {condition}"
        )
    ]
