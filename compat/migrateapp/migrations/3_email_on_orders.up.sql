ALTER TABLE orders
  ADD email varchar(64),
  MODIFY state enum('new','paid','sent') NOT NULL DEFAULT 'new',
  ADD INDEX (state, email(8));
UPDATE orders o JOIN users u ON u.id = o.user_id SET o.email = u.email;
UPDATE orders SET state = 'sent' WHERE id IN (SELECT order_id FROM items);
ALTER TABLE orders ALTER email SET DEFAULT 'unknown';
ALTER TABLE items CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
