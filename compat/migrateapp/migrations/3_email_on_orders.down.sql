ALTER TABLE orders DROP INDEX state, DROP email;
