-- +goose NO TRANSACTION
-- +goose Up
ALTER TABLE users ADD COLUMN spent bigint AFTER id, ALGORITHM = INPLACE, LOCK = NONE;
UPDATE users SET spent = (SELECT SUM(amount) FROM orders WHERE orders.user_id = users.id);
ALTER TABLE users MODIFY spent bigint NOT NULL DEFAULT 0, RENAME INDEX one_email TO email_once;
ALTER TABLE orders RENAME COLUMN code TO reference, ADD doubled int AS (amount * 2) STORED;

-- +goose StatementBegin
CREATE TRIGGER minimum_charge BEFORE INSERT ON orders FOR EACH ROW
BEGIN
  SET NEW.amount = GREATEST(NEW.amount, 1);
END;
-- +goose StatementEnd

-- +goose Down
DROP TRIGGER minimum_charge;
ALTER TABLE orders DROP doubled, CHANGE reference code varchar(32) NOT NULL;
ALTER TABLE users DROP COLUMN spent, RENAME INDEX email_once TO one_email;
