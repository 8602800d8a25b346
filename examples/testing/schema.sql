CREATE TABLE stock (item text PRIMARY KEY, units bigint NOT NULL);
CREATE TABLE payments (order_id text NOT NULL, charge text NOT NULL);
INSERT INTO stock VALUES ('kettle', 10);
