<?php
// Fans out and consumes with AsyncAws, the SDK beneath Symfony Messenger's SQS transport.

use AsyncAws\Sns\SnsClient;
use AsyncAws\Sqs\Exception\QueueDoesNotExistException;
use AsyncAws\Sqs\SqsClient;

require 'AsyncAws/Sns/autoload.php';
require 'AsyncAws/Sqs/autoload.php';

$options = ['endpoint' => getenv('AWS_ENDPOINT_URL')];
$sqs = new SqsClient($options);
$sns = new SnsClient($options);

$report = ['existed' => $sqs->queueExists(['QueueName' => 'jobs'])->isSuccess()];
try {
    $sqs->getQueueUrl(['QueueName' => 'jobs'])->resolve();
} catch (QueueDoesNotExistException $error) {
    $report['missing'] = $error->getAwsCode();
}

$topic = $sns->createTopic(['Name' => 'events'])->getTopicArn();
$grant = ['Effect' => 'Allow', 'Principal' => '*', 'Action' => 'sqs:SendMessage', 'Resource' => '*'];
$grant['Condition'] = ['ArnEquals' => ['aws:SourceArn' => $topic]];
$attributes = ['Policy' => json_encode(['Statement' => [$grant]])];
$url = $sqs->createQueue(['QueueName' => 'jobs', 'Attributes' => $attributes])->getQueueUrl();
$queue = ['QueueUrl' => $url];
$arn = $sqs->getQueueAttributes($queue + ['AttributeNames' => ['All']])->getAttributes()['QueueArn'];
$sns->subscribe([
    'TopicArn' => $topic,
    'Protocol' => 'sqs',
    'Endpoint' => $arn,
    'Attributes' => ['RawMessageDelivery' => 'true'],
])->resolve();

$sns->publish(['TopicArn' => $topic, 'Message' => 'published'])->resolve();
$sqs->sendMessage($queue + [
    'MessageBody' => "a <b> &quot; +é\r\n",
    'MessageAttributes' => ['key' => ['DataType' => 'Binary', 'BinaryValue' => "\x00\xff"]],
])->resolve();
$sqs->sendMessage($queue + ['MessageBody' => str_repeat('é', 2 ** 19)])->resolve();

$everything = ['MaxNumberOfMessages' => 10, 'MessageAttributeNames' => ['All']];
foreach ($sqs->receiveMessage($queue + $everything)->getMessages() as $message) {
    $report['bodies'][] = $message->getBody();
    foreach ($message->getMessageAttributes() as $name => $attribute) {
        $report[$name] = bin2hex($attribute->getBinaryValue());
    }
    $sqs->deleteMessage($queue + ['ReceiptHandle' => $message->getReceiptHandle()])->resolve();
}
echo json_encode($report);
