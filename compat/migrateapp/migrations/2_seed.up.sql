START TRANSACTION;
INSERT INTO users (email) VALUES ('ann'), ('bob'), ('cy'), ('dee'), ('eve'), ('semi;colon');
SET @ann = LAST_INSERT_ID();
INSERT INTO orders (user_id) SELECT id FROM users ORDER BY email DESC;
INSERT INTO orders (user_id, state) VALUES (@ann, 'paid');
INSERT INTO items (order_id, sku) VALUES (LAST_INSERT_ID(), "it's; -- no comment");
# Settings are in a plain table.
INSERT INTO settings SELECT 'seeded orders', COUNT(*) FROM orders;
COMMIT;
