-- +goose Up
CREATE TABLE users (
  id bigint PRIMARY KEY AUTO_INCREMENT,
  email varchar(64) NOT NULL
);
CREATE TABLE orders (
  id bigint PRIMARY KEY AUTO_INCREMENT,
  user_id bigint NOT NULL,
  code varchar(32) NOT NULL UNIQUE,
  amount int NOT NULL DEFAULT 0,
  CONSTRAINT amount_not_negative CHECK (amount >= 0)
) COMMENT 'orders; one a purchase';

-- +goose Down
DROP TABLE orders, users;
