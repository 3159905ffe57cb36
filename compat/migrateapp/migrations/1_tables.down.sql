DROP TABLE IF EXISTS settings, items, orders, users;
