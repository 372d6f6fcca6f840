"""Twenty long polls wait on two queues while ten messages are published to their topic."""

import asyncio
import json
import os

from aiobotocore.config import AioConfig
from aiobotocore.session import get_session


def client(service):
    return get_session().create_client(
        service,
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        config=AioConfig(max_pool_connections=20),
    )


async def subscribed_queue(sqs, sns, topic, name):
    url = (await sqs.create_queue(QueueName=name))["QueueUrl"]
    found = await sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
    arn = found["Attributes"]["QueueArn"]
    grant = {"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": arn}
    grant["Condition"] = {"ArnEquals": {"aws:SourceArn": topic}}
    policy = json.dumps({"Statement": [grant]})
    await sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
    await sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
    return url


async def take(sqs, url):
    [message] = (await sqs.receive_message(QueueUrl=url, WaitTimeSeconds=20))["Messages"]
    await sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
    return json.loads(message["Body"])["Message"]


async def main():
    async with client("sqs") as sqs, client("sns") as sns:
        topic = (await sns.create_topic(Name="orders"))["TopicArn"]
        polls = {}
        for name in "billing", "shipping":
            url = await subscribed_queue(sqs, sns, topic, name)
            polls[name] = asyncio.gather(*(take(sqs, url) for _ in range(10)))
        await asyncio.gather(*(sns.publish(TopicArn=topic, Message=str(n)) for n in range(10)))
        report = {name: sorted(await taken) for name, taken in polls.items()}
        try:
            await sqs.get_queue_url(QueueName="missing")
        except sqs.exceptions.QueueDoesNotExist as error:
            report["missing"] = error.response["Error"]["Code"]
    print(json.dumps(report))


asyncio.run(main())
