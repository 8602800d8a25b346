// A sample for onceward check, with amqplib. An effect is a file named after its key.
//
//   AMQP_URL=amqp://... LEDGER=directory node consumer.js MODE QUEUE
//
// The mode "sound" creates the file, which can happen once, and then acknowledges.
// "ack-first" acknowledges, and then does the same.
const amqp = require("amqplib");
const fs = require("node:fs/promises");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");

const [mode, queue] = process.argv.slice(2);

async function apply(key) {
  await sleep(Number(process.env.WORK_MS ?? 5)); // stands for a call to another service
  await fs.writeFile(path.join(process.env.LEDGER, key), "", { flag: "a" });
}

async function main() {
  const connection = await amqp.connect(process.env.AMQP_URL);
  const channel = await connection.createChannel();
  await channel.assertQueue(queue, { durable: true });
  await channel.consume(queue, async (message) => {
    if (mode === "ack-first") channel.ack(message);
    await apply(message.properties.messageId);
    if (mode === "sound") channel.ack(message);
  });
}

main();
