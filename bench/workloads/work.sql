-- A deterministic mix of inserts, indexes, a join, a window, updates and a check.
-- Usage: sqlite3 :memory: < work.sql
-- For slow tracers, shrink it with: -cmd '.parameter set @divisor 20'
CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, region INT);
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INT, amount REAL, note TEXT);

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000 / ifnull(@divisor, 1))
INSERT INTO customers SELECT i, printf('cust%06d', i * 7919 % 50000), i % 37 FROM n;

WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400000 / ifnull(@divisor, 1))
INSERT INTO orders
SELECT i, i * 104729 % 50000 + 1, (i * 31 % 10007) / 100.0,
       printf('note %x %d', i * 2654435761 % 1000003, i % 1000)
FROM n;

CREATE INDEX orders_by_customer ON orders(customer);
CREATE INDEX orders_by_note ON orders(note);

SELECT region, count(*), round(sum(amount))
FROM orders JOIN customers ON customers.id = orders.customer
GROUP BY 1 ORDER BY 3 DESC LIMIT 3;

SELECT count(*) FROM orders WHERE note LIKE '%ab%';
SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY customer % 100 ORDER BY amount) r FROM orders);
UPDATE orders SET amount = amount * 1.1, note = upper(note) WHERE id % 3 = 0;
DELETE FROM orders WHERE id % 5 = 0;
SELECT count(DISTINCT note) FROM orders;
PRAGMA integrity_check;
