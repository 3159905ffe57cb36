ALTER TABLE orders DROP KEY one_each;
