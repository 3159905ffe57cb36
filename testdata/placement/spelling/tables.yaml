# A hash of the spelling, on columns that overlook case, accents and trailing spaces.
users: {key: name, by: gorm, placed: "CONCAT('users_', CRC32(name) % 4)"}
posts: {key: author, by: gorm, placed: "CONCAT('posts_', IFNULL(CRC32(author) % 4, 0))"}
