"""A sample for onceward check, with pika and SQLite.

    AMQP_URL=amqp://... DATABASE_URL=ledger.db python3 consumer.py MODE QUEUE

The mode "transaction" is sound. "key-last" commits the effect, and then the key.
"""
import os
import sqlite3
import sys

import pika

mode, queue = sys.argv[1:]
db = sqlite3.connect(os.environ["DATABASE_URL"], timeout=60, isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS ledger (op text)")
db.execute("CREATE TABLE IF NOT EXISTS seen (id text PRIMARY KEY)")


def handle(channel, method, properties, body):
    key = (properties.message_id,)
    if mode == "transaction":
        db.execute("BEGIN IMMEDIATE")
    if not db.execute("SELECT 1 FROM seen WHERE id = ?", key).fetchall():
        db.execute("INSERT INTO ledger (op) VALUES (?)", key)
        db.execute("INSERT OR IGNORE INTO seen (id) VALUES (?)", key)
    db.commit()
    channel.basic_ack(method.delivery_tag)


channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})
channel.basic_qos(prefetch_count=1)
channel.basic_consume(queue, handle)
channel.start_consuming()
