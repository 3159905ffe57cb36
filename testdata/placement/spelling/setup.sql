CREATE TABLE users (name VARCHAR(8) PRIMARY KEY, n INT) COLLATE utf8mb4_general_ci
CREATE TABLE posts (id BIGINT PRIMARY KEY, author VARCHAR(8), slug INT, UNIQUE KEY (author, slug)) COLLATE utf8mb4_general_ci
INSERT INTO users VALUES ('kit', 1), ('Bob', 2), ('zoé', 3)
INSERT INTO posts VALUES (1, 'kit', 1), (2, 'KIT', 2), (3, 'Kit', 3), (4, 'kit ', 4), (5, 'bob', 1), (6, 'ZOE', 1), (7, NULL, 1), (8, 'kIt', 5)
