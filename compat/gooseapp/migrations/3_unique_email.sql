-- +goose Up
CREATE UNIQUE INDEX one_email ON users (email);
ALTER TABLE orders ADD CONSTRAINT buyer FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE;

-- +goose Down
ALTER TABLE orders DROP FOREIGN KEY buyer;
DROP INDEX one_email ON users;
