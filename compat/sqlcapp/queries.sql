-- name: CreateUser :execlastid
INSERT INTO users (email) VALUES (?);

-- name: EnsureUser :execlastid
INSERT INTO users (email) VALUES (?) ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id);

-- name: DeleteUser :execrows
DELETE FROM users WHERE email = ?;

-- name: CreateOrder :execlastid
INSERT INTO orders (user_id, code, amount) VALUES (?, ?, ?);

-- name: CreateGifts :execrows
INSERT INTO orders (user_id, code, amount)
SELECT u.id, CONCAT('gift-', u.email), 0 FROM users u ORDER BY u.id;

-- name: UpsertOrder :execresult
INSERT INTO orders (user_id, code, amount) VALUES (?, ?, ?)
ON DUPLICATE KEY UPDATE user_id = VALUES(user_id), amount = amount + VALUES(amount);

-- name: SaveOrder :execrows
UPDATE orders SET user_id = ?, amount = ?, state = COALESCE(sqlc.narg(state), state) WHERE id = ?;

-- name: SoftDeleteOrders :execrows
UPDATE orders JOIN users ON users.id = orders.user_id SET orders.deleted_at = NOW() WHERE users.email = ?;

-- name: LockOrder :one
SELECT * FROM orders WHERE id = ? FOR UPDATE;

-- name: NextFreeOrder :one
SELECT * FROM orders WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;

-- name: OrdersOfUsers :many
SELECT * FROM orders WHERE user_id IN (sqlc.slice(users)) AND deleted_at IS NULL ORDER BY id;

-- name: OrderPage :many
SELECT sqlc.embed(orders), sqlc.embed(users) FROM orders JOIN users ON users.id = orders.user_id
WHERE orders.deleted_at IS NULL AND (sqlc.narg(email) IS NULL OR users.email = sqlc.narg(email))
ORDER BY orders.state DESC, orders.amount DESC, orders.code LIMIT ? OFFSET ?;

-- name: Totals :many
SELECT users.email, COUNT(orders.id) AS orders, CAST(COALESCE(AVG(orders.amount), 0) AS CHAR) AS average
FROM users LEFT JOIN orders ON orders.user_id = users.id AND orders.deleted_at IS NULL
GROUP BY users.email ORDER BY users.email;
