"""Random tables come back from Parquet with their values, and with statistics that are true."""

import math
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

LONGEST_BOUND = 256


def integers(low, high):
    return lambda rng: rng.choice([low, high, rng.randint(low, high), rng.randint(low, high) >> 9])


def signed(bits):
    return integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def decimals(digits, scale):
    unscaled = integers(1 - 10**digits, 10**digits - 1)
    return lambda rng: Decimal(f"{unscaled(rng)}e-{scale}")


def floats(*special):
    return lambda rng: rng.choice(special) if rng.random() < 0.1 else rng.uniform(-1e9, 1e9)


def texts(*starts):
    return lambda rng: rng.choice(starts) + "".join(rng.choices("\0az\x7fé😀", k=rng.randrange(6)))


KINDS = [
    (pa.bool_(), lambda rng: rng.random() < 0.5),
    (pa.int8(), signed(8)),
    (pa.int16(), signed(16)),
    (pa.int32(), signed(32)),
    (pa.int64(), signed(64)),
    (pa.uint32(), integers(0, 2**32 - 1)),
    (pa.uint64(), integers(0, 2**64 - 1)),
    *((pa.decimal128(digits, 2), decimals(digits, 2)) for digits in (4, 9, 10, 18, 19, 38)),
    (pa.float32(), floats(math.nan, -0.0, 0.0)),
    (pa.float64(), floats(math.nan, math.inf)),
    (pa.float64(), floats(math.inf, -math.inf, -0.0, 5e-324)),
    (pa.float64(), lambda rng: rng.choice([0.0, -0.0])),
    (pa.float32(), lambda rng: rng.choice([math.inf, -math.inf])),
    (pa.date32(), integers(-700_000, 2_900_000)),
    (pa.time64("us"), integers(0, 86_400_000_000 - 1)),
    (pa.timestamp("us"), signed(56)),
    (pa.timestamp("us", "UTC"), signed(56)),
    # Bounds and dictionaries treat the first 8 and 24 bytes specially.
    (pa.string(), texts("", "7 bytes", "x" * 22)),
    (pa.string(), texts("", "m" * 300, "z" * (LONGEST_BOUND - 4))),
    (pa.binary(), lambda rng: rng.randbytes(rng.choice([0, 1, 9, 30]))),
    (pa.list_(pa.int32()), lambda rng: rng.choices([None, -1, 7], k=rng.randrange(3))),
]


def random_column(rng, kind, rows):
    """Stretches that differ in their order, their NULLs and their number of different values."""
    arrow_type, make = kind
    pool = pa.array([make(rng) for _ in range(min(rows, 3000))], arrow_type)
    if not pa.types.is_list(arrow_type):
        pool = pool.sort()
    indices = []
    while len(indices) < rows:
        count = rng.randint(1, rows)
        choices = rng.sample(range(len(pool)), min(len(pool), rng.choice([1, 2, 40, 3000])))
        choices += [None] * rng.choice([0, 0, 1, len(choices)])
        run = rng.choice([1, 1, 7, 8, 9, 500])
        stretch = [i for i in rng.choices(choices, k=count // run + 1) for _ in range(run)]
        if rng.random() < 0.3:
            stretch.sort(key=lambda i: -1 if i is None else i)
        indices += stretch if rng.random() < 0.9 else [None] * count
    return pool.take(pa.array(indices[:rows], pa.int32()))


def exactly(column):
    """A form in which NaN equals NaN, and -0 differs from 0."""
    array = column.combine_chunks()
    if not pa.types.is_floating(array.type):
        return array
    return array.view(pa.int32() if array.type == pa.float32() else pa.int64())


def check_statistics(values, statistics):
    assert statistics.null_count == values.null_count
    if values.null_count == len(values):
        assert not statistics.has_min_max
        return
    low, high = (bound.as_py() for bound in pc.min_max(values).values())
    has_nan = pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py()
    is_long = isinstance(low, str) and max(len(low.encode()), len(high.encode())) > LONGEST_BOUND
    if has_nan or is_long:
        assert not statistics.has_min_max
    else:
        assert (statistics.min, statistics.max) == (low, high)
        if isinstance(low, float):
            assert low != 0 or math.copysign(1, statistics.min) < 0
            assert high != 0 or math.copysign(1, statistics.max) > 0


def check_filters(rng, table, file):
    """DuckDB skips row groups by their statistics; a condition inside count() skips none."""
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute(f"set TimeZone = 'UTC'; create view f as from '{file}'")
        for name in table.column_names:
            if pa.types.is_list(table[name].type):
                continue
            row = rng.randrange(table.num_rows)
            connection.register("one", table.select([name]).take([row]))
            connection.execute("set variable v = (from one)")
            compare = rng.choice(["=", "<", "<=", ">", ">="])
            for condition in (f"{name} {compare} getvariable('v')", f"{name} is null"):
                skipping = f"select count(*) from f where {condition}"
                plain = f"select count(case when {condition} then 1 end) from f"
                assert connection.sql(f"select ({skipping}) = ({plain})").fetchone()[0], condition


@pytest.mark.parametrize(
    ("seed", "rows", "width", "memory", "least_row_groups"),
    [
        *((seed, rows, len(KINDS), "256MiB", 1) for seed, rows in enumerate([1, 2, 9, 130, 2500])),
        (5, 60_000, len(KINDS), "64MiB", 2),  # Dictionaries overflow.
        (6, 60_000, len(KINDS), "64MiB", 2),
        (7, 200_000, 8, "1GiB", 1),  # Chunks have several pages.
    ],
)
def test_values_and_statistics(caravan, tmp_path, seed, rows, width, memory, least_row_groups):
    rng = random.Random(seed)
    columns = [random_column(rng, kind, rows) for kind in rng.sample(KINDS, width)]
    fields = [pa.field(f"c{i}", c.type, c.null_count > 0) for i, c in enumerate(columns)]
    table = pa.table(columns, pa.schema(fields))
    with pa.ipc.new_file(tmp_path / "in.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=rng.randint(rows // 20 + 1, rows))
    codec = rng.choice(["zstd", "snappy", "lz4", "none"])
    options = ["--memory", memory, "--jobs", 3, "--compression", codec]
    caravan("copy", "in.arrow", "out.parquet", *options)

    file = pq.ParquetFile(tmp_path / "out.parquet", page_checksum_verification=True)
    assert file.metadata.num_rows == rows
    assert file.num_row_groups >= least_row_groups
    start = 0
    for group in range(file.num_row_groups):
        written = file.read_row_group(group)
        for i, field in enumerate(fields):
            expected = table[i].slice(start, written.num_rows)
            assert exactly(written[i]).equals(exactly(expected)), field
            if not pa.types.is_list(field.type):
                check_statistics(expected, file.metadata.row_group(group).column(i).statistics)
        start += written.num_rows
    assert start == rows
    check_filters(rng, table, tmp_path / "out.parquet")
