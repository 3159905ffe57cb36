INSERT INTO settings VALUES ('before the index', 'runs') ON DUPLICATE KEY UPDATE value = 'runs again';
ALTER TABLE orders ADD UNIQUE one_each (email);
INSERT INTO settings VALUES ('after the index', 'runs if it was made');
