#!/bin/sh
# Run by the database's owner, before the new consumer first starts and before each upgrade.
set -eu
onceward migrate --sql --database "$OWNER_URL" > onceward.sql
psql -q -v ON_ERROR_STOP=1 -f onceward.sql -f grants.sql "$OWNER_URL"
