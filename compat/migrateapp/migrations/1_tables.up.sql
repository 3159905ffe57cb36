/* Children first, as a dump has them; the checks are off meanwhile. */
SET @checks = @@foreign_key_checks, foreign_key_checks = 0;

CREATE TABLE `items` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `order_id` bigint unsigned NOT NULL,
  `sku` varchar(32) NOT NULL COMMENT 'the maker''s; not ours',
  PRIMARY KEY (`id`),
  CONSTRAINT `items_order` FOREIGN KEY (`order_id`) REFERENCES `orders` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;

CREATE TABLE `orders` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `user_id` bigint unsigned NOT NULL,
  `state` enum('new','paid') NOT NULL DEFAULT 'new',
  PRIMARY KEY (`id`),
  FOREIGN KEY (`user_id`) REFERENCES `users` (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4;

CREATE TABLE users (id SERIAL PRIMARY KEY, email varchar(64) NOT NULL UNIQUE);
CREATE TABLE settings (name varchar(32) PRIMARY KEY, value text);

SET foreign_key_checks = @checks;
-- That's all; nothing follows.
