"""JSON events of about 600 bytes, the same on every run, made by DuckDB and sent to a broker."""

from dataclasses import dataclass

from bench.reader import Checksum, connect
from harness.kafka import Broker

USERS = 100_000
START_MS = 1_767_225_600_000  # 2026
WORDS = (
    "order payment refund account card delivery address basket invoice voucher support review"
    " changed confirmed declined pending opened closed shipped returned by for with after from"
    " customer merchant courier bank device app web the a new"
)


def pick(salt: int, words: str) -> str:
    return f"{words.split()}[1 + (hash(i * 64 + {salt}) % {len(words.split())})::int]"


def number(salt: int, below: int) -> str:
    return f"(hash(i * 64 + {salt}) % {below})::bigint"


def checksum_sql(device: str, tags: str) -> str:
    """Contenders lay out nested values differently, so each says how to get at them."""
    fields = ", ".join(f"{device}{name}" for name in ("os", "version", "mobile"))
    return (
        "count(*), sum(hash(event_id, user_id, session, epoch_us(created_at::timestamptz), kind,"
        f" legal_hold, amount, quantity, country, ip, url, agent, {fields}, {tags}, comment))"
    )


@dataclass(frozen=True)
class Sent:
    json_bytes: dict[str, int]  # These two are by SQL condition.
    checksums: dict[str, Checksum]


def events_sql(count: int, days: int, scattered: bool) -> str:
    span = days * 86_400_000
    time = number(0, span) if scattered else f"i * {span} // {count}"
    comment = ", ".join(pick(salt, WORDS) for salt in range(20, 36))
    return f"""
        SELECT md5(i::text)::uuid::text AS event_id, {number(1, USERS)} AS user_id,
            printf('%016x', hash(user_id, i // 200000)) AS session,
            strftime(epoch_ms({START_MS} + {time}), '%Y-%m-%dT%H:%M:%S.%gZ') AS created_at,
            {pick(2, "page_view search add_to_basket checkout payment refund login exit")} AS kind,
            {number(3, 10)} = 0 AS legal_hold, {number(4, 100_000)} / 100 AS amount,
            1 + {number(5, 9)} AS quantity, {pick(6, "DE FR GB US BR IN JP PL ES IT")} AS country,
            printf('10.%d.%d.%d', user_id % 251, user_id % 241, {number(7, 256)}) AS ip,
            printf('https://shop.example/catalog/%s/item/%d?ref=%s', {pick(8, WORDS)},
                {number(9, 50_000)}, {pick(10, "home mail search advert")}) AS url,
            printf('Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)'
                || ' Chrome/%d.0', 100 + {number(11, 40)}) AS agent,
            {{os: {pick(12, "android ios linux windows")}, version: 8 + {number(13, 10)},
                mobile: {number(14, 3)} > 0}} AS device,
            [{pick(15, WORDS)}, {pick(16, WORDS)}] AS tags, concat_ws(' ', {comment}) AS comment
        FROM range({count}) AS numbers(i)"""


def send(broker: Broker, topic: str, partitions: int, events: str, compression: str) -> Sent:
    """Makes the topic. Messages are keyed by user."""
    broker.create_topic(topic, partitions, **{"retention.ms": "-1"})
    producer = broker.producer(**{"linger.ms": 100, "compression.type": compression})
    sent = Sent({}, {})
    with connect() as connection:
        connection.execute(f"CREATE TABLE events AS {events}")
        connection.execute("SELECT user_id::text, to_json(events)::text, legal_hold FROM events")
        sizes = [0, 0]
        while rows := connection.fetchmany(20_000):
            for key, value, is_held in rows:
                producer.produce(topic, value, key)
                sizes[is_held] += len(value)
            while len(producer) > 60_000:
                producer.poll(0.01)
        if producer.flush(300) != 0:
            raise RuntimeError(f"could not fill topic {topic}")
        for condition, size in (("legal_hold", sizes[1]), ("true", sum(sizes))):
            query = f"SELECT {checksum_sql('device.', 'tags')} FROM events WHERE {condition}"
            sent.checksums[condition] = Checksum(*connection.execute(query).fetchall()[0])
            sent.json_bytes[condition] = size
    return sent
