// With no `endpoint` option, the SDK sends a call to the host of its queue URL.
const { SQS } = require("@aws-sdk/client-sqs");

const QueueUrl = process.argv[2];

async function main() {
  const sqs = new SQS({ logger: { debug() {}, info() {}, warn() {}, error() {} } });
  await sqs.sendMessage({ QueueUrl, MessageBody: "é".repeat(2 ** 19) });
  const { Messages } = await sqs.receiveMessage({ QueueUrl });
  console.log(Messages[0].Body.length);
}

main();
