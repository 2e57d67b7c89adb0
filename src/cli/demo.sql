CREATE TABLE products (id BIGINT NOT NULL, name VARCHAR, description VARCHAR, price DECIMAL(8,2), embedding FLOAT[4]);

-- The embeddings are made up: how much a thing belongs to kitchen, trail, desk and garden.
INSERT INTO products VALUES
  (1, 'Kettle', 'A steel kettle that whistles when the water boils', 34.90, [0.9, 0.2, 0.1, 0.0]),
  (2, 'Camp stove', 'A folding gas stove that boils water on the trail', 59.00, [0.5, 0.9, 0.0, 0.1]),
  (3, 'Tent', 'A light tent for two that keeps out wind and rain', 219.00, [0.0, 1.0, 0.0, 0.2]),
  (4, 'Desk lamp', 'A warm light on a long steel arm', 45.50, [0.1, 0.0, 0.9, 0.0]),
  (5, 'Notebook', 'Dotted paper in a cover that sheds rain', 8.75, [0.0, 0.3, 0.9, 0.1]),
  (6, 'Watering can', 'Carries ten litres of water to the far end of the garden', 18.00, [0.1, 0.0, 0.0, 1.0]),
  (7, 'Flask', 'Keeps tea hot for a whole day on the trail', 27.40, [0.6, 0.7, 0.2, 0.1]),
  (8, 'Herb pot', 'A clay pot for basil by the kitchen window', 6.20, [0.6, 0.0, 0.1, 0.8]);

CREATE INDEX by_words ON products (description) USING INVERTED;

CREATE TABLE orders AS
SELECT value AS id, 1 + value * value % 97 % 8 AS product_id, 1 + value % 3 AS quantity, 'open' AS status
FROM generate_series(1, 1000);

ALTER TABLE orders CREATE TAG launch;
UPDATE orders SET status = 'shipped' WHERE id <= 3;
DELETE FROM orders WHERE id = 4;
ALTER TABLE orders CREATE BRANCH experiment;
UPDATE orders@branch(experiment) SET quantity = quantity * 2;

-- The manual's other tables.
CREATE TABLE people AS
SELECT * FROM (VALUES (1, 'Ada'), (2, 'Bo'), (3, 'Chen'), (4, 'Dara'), (5, 'Emil'), (6, 'Zoë')) AS v(id, name);

CREATE TABLE items (id BIGINT, name VARCHAR, vec FLOAT[2]);
INSERT INTO items VALUES (1, 'oak', [1, 0]), (2, 'ash', [2, 0]), (3, 'yew', [3, 0]), (4, 'fir', [4, 0]);

CREATE TABLE docs (id BIGINT, author BIGINT, tenant VARCHAR, year BIGINT, body VARCHAR, tags VARCHAR[], vec FLOAT[3]);
INSERT INTO docs
SELECT id, 1 + id % 6, ['acme', 'birchwood'][1 + id % 2], 2015 + id % 11, 'The ' || tree || ' tree by the ' || place,
       [tree, place], [abs(sin(id)), abs(sin(id * 2)), abs(cos(id * 3))]
FROM (SELECT value AS id, ['oak', 'ash', 'yew', 'fir', 'elm'][1 + value % 5] AS tree,
             ['river', 'road', 'church', 'mill', 'gate', 'school', 'shore'][1 + value % 7] AS place
      FROM generate_series(1, 300));
CREATE INDEX near ON docs (vec) USING ANN;

CREATE DATABASE sales;
CREATE DATABASE sales.eu;
CREATE TABLE sales.eu.vat AS SELECT * FROM (VALUES ('DE', 19), ('DK', 25), ('FR', 20)) AS v("Country", "Standard Rate");
