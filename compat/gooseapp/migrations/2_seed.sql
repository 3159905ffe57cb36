-- +goose Up
INSERT INTO users (email) VALUES ('ann'), ('bob'), ('cy'), ('dee'), ('eve'), ('fay'), ('gus'), ('ANN');
INSERT INTO orders (user_id, code, amount)
SELECT id, CONCAT(HEX(email), ';', n), n * LENGTH(email) FROM users, (SELECT 1 AS n UNION SELECT 2) AS two ORDER BY id, n;

-- +goose Down
DELETE FROM orders;
DELETE FROM users;
