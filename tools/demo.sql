-- The shop that ./run demo works on.
CREATE SCHEMA sales;

CREATE TABLE sales.orders (
  id bigint NOT NULL,
  customer_id integer NOT NULL,
  placed_at timestamptz NOT NULL,
  status text NOT NULL,
  country text NOT NULL,
  items smallint NOT NULL CHECK (items > 0),
  total numeric(12, 2) NOT NULL,
  coupon text,
  delivery jsonb
);

SELECT setseed(0.5);
INSERT INTO sales.orders
SELECT id,
       1 + random() ^ 2 * 80000,
       timestamptz '2024-01-01' + (id * 60 + random(0, 59)) * interval '1 second',
       CASE WHEN id > 995000 THEN 'paid' WHEN random() < 0.04 THEN 'returned' ELSE 'delivered' END,
       (ARRAY['DE', 'FR', 'NL', 'ES', 'PL', 'SE', 'IT'])[1 + floor(random() ^ 2 * 7)],
       1 + random() ^ 3 * 8,
       exp(random_normal(3.8, 0.8)),
       CASE WHEN random() < 0.1 THEN (ARRAY['WELCOME', 'SPRING10', 'FRIEND'])[random(1, 3)] END,
       CASE WHEN random() < 0.3 THEN jsonb_build_object('locker', random(100, 999)) END
FROM generate_series(1, 1000000) AS id;

ALTER TABLE sales.orders ADD PRIMARY KEY (id);
VACUUM ANALYZE sales.orders;

CREATE TABLE sales.products (
  sku text PRIMARY KEY,
  name text NOT NULL,
  price numeric(8, 2) NOT NULL,
  launched date
);

CREATE DATABASE reports;
