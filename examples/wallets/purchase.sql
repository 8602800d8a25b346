-- The purchase, its cashback job and its event commit together, or none of them does.
--
--   psql "$ONCEWARD_DATABASE" -v id=order-1 -v wallet=w-7 -v cents=1200 -f purchase.sql

\set ON_ERROR_STOP on

BEGIN;
INSERT INTO purchases VALUES (:'id', :'wallet', :'cents');
SELECT onceward.submit('cashback', :'id', json_build_object('wallet', :'wallet', 'cents', :'cents'::bigint / 100));
SELECT onceward.publish('amq.topic', 'purchase.made', json_build_object('purchase', :'id'), drop_unroutable => true);
UPDATE wallets SET cents = cents - :'cents' WHERE id = :'wallet' RETURNING cents AS balance \gset
COMMIT;

\echo :balance cents are left.
