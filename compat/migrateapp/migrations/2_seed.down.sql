DELETE FROM items;
DELETE FROM orders;
DELETE FROM users;
TRUNCATE settings;
