// Sends and publishes with the JavaScript SDK, which checks each body's digest, and then consumes
// with sqs-consumer. The message "poison" fails until it moves to the dead-letter queue.
const { SNS } = require("@aws-sdk/client-sns");
const { SQS, QueueDoesNotExist } = require("@aws-sdk/client-sqs");
const { Consumer } = require("sqs-consumer");

const endpoint = process.env.AWS_ENDPOINT_URL;
const [QueueUrl, TopicArn] = process.argv.slice(2);

async function main() {
  const sqs = new SQS({ endpoint });
  const report = { handled: [], failures: [], errors: [] };
  await sqs.getQueueUrl({ QueueName: "missing" }).catch((error) => {
    report.missing = error instanceof QueueDoesNotExist && error.Code;
  });
  await sqs.sendMessage({ QueueUrl, MessageBody: "poison" });
  await sqs.sendMessageBatch({
    QueueUrl,
    Entries: ["é 😀", "a\r\nb"].map((MessageBody, n) => ({ Id: `${n}`, MessageBody })),
  });
  await new SNS({ endpoint }).publish({
    TopicArn,
    Message: "published",
    MessageAttributes: { key: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255) } },
  });

  const consumer = Consumer.create({
    sqs,
    queueUrl: QueueUrl,
    batchSize: 10,
    attributeNames: ["ApproximateReceiveCount"],
    messageAttributeNames: ["All"],
    terminateVisibilityTimeout: true,
    async handleMessage(message) {
      if (message.Body === "poison") throw new Error("cannot be handled");
      if (message.MessageAttributes) report.key = [...message.MessageAttributes.key.BinaryValue];
      return message;
    },
  });
  consumer.on("message_processed", (message) => report.handled.push(message.Body));
  consumer.on("processing_error", (_, message) =>
    report.failures.push(message.Attributes.ApproximateReceiveCount),
  );
  consumer.on("error", (error) => report.errors.push(error.message));
  consumer.start();

  const dead = await sqs.getQueueUrl({ QueueName: "dead" });
  const { Messages } = await sqs.receiveMessage({ QueueUrl: dead.QueueUrl, WaitTimeSeconds: 20 });
  report.dead = Messages.map((message) => message.Body);
  console.log(JSON.stringify(report));
  consumer.stop({ abort: true });
}

main();
