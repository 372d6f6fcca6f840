"""boto3's SQS client, made to speak Query/XML as older SDKs do.

botocore's own serializer and parser do the work. Only the names come from here.
"""

import copy
from functools import cache

import boto3
import botocore.session
from botocore.config import Config

_FLATTENED = {
    "AttributeNames": "AttributeName",
    "MessageSystemAttributeNames": "MessageSystemAttributeName",
    "MessageAttributeNames": "MessageAttributeName",
    "TagKeys": "TagKey",
    "AWSAccountIds": "AWSAccountId",
    "Actions": "ActionName",
    "Attributes": "Attribute",
    "tags": "Tag",
    "Tags": "Tag",
    "MessageAttributes": "MessageAttribute",
    "MessageSystemAttributes": "MessageSystemAttribute",
    "StringListValues": "StringListValue",
    "BinaryListValues": "BinaryListValue",
    "Failed": "BatchResultErrorEntry",
    "Messages": "Message",
    "QueueUrls": "QueueUrl",
    "queueUrls": "QueueUrl",
    "Results": "ListMessageMoveTasksResultEntry",
}


def query_client(url):
    return _session().client(
        "sqs",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id="test",
        aws_secret_access_key="test",
        config=Config(retries={"total_max_attempts": 1}),
    )


@cache
def _session():
    session = botocore.session.get_session()
    loader = session.get_component("data_loader")
    load = loader.load_service_model
    model = _as_query(copy.deepcopy(load("sqs", "service-2")))
    loader.load_service_model = lambda service, kind, *args, **kwargs: (
        model if kind == "service-2" else load(service, kind, *args, **kwargs)
    )
    return boto3.Session(botocore_session=session)


def _as_query(model):
    model["metadata"] |= {"protocol": "query", "protocols": ["query"]}
    del model["metadata"]["awsQueryCompatible"]
    shapes = model["shapes"]
    for name, operation in model["operations"].items():
        if "output" in operation:
            operation["output"]["resultWrapper"] = f"{name}Result"
    for name, shape in list(shapes.items()):
        for member_name, member in shape.get("members", {}).items():
            is_batch = member_name in ("Entries", "Successful")
            if flat := f"{name}Entry" if is_batch else _FLATTENED.get(member_name):
                inner = shapes[f"{name}{member_name}"] = copy.deepcopy(shapes[member["shape"]])
                member |= {"shape": f"{name}{member_name}", "locationName": flat}
                inner["flattened"] = True
                if inner["type"] == "list":
                    inner["member"]["locationName"] = flat
                else:
                    inner["key"]["locationName"] = "Key" if flat == "Tag" else "Name"
                    inner["value"]["locationName"] = "Value"
    return model
