CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE products (id int PRIMARY KEY, title text NOT NULL);
CREATE TABLE stock (id int PRIMARY KEY, shelf text NOT NULL, units int NOT NULL);
CREATE TABLE orders (id serial PRIMARY KEY, customer int NOT NULL, product int NOT NULL);

INSERT INTO customers SELECT n, 'customer-' || n FROM generate_series(0, 999) AS n;
INSERT INTO products SELECT n, 'product-' || n FROM generate_series(0, 999) AS n;
INSERT INTO stock SELECT n, 'shelf-' || n, 1000000 FROM generate_series(0, 999) AS n;
ANALYZE customers, products, stock;
