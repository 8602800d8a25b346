#!/bin/sh
# Run once the last old consumer has stopped, and again until it exits with 0.
set -eu
onceward keys import credit --database "$APP_URL" --sql 'SELECT message_id FROM processed_messages'
