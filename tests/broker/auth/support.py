"""Users, policies and hand-made requests."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

from botocore import UNSIGNED
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from tests.support.refusals import refusal

HOME, AWAY = "000000000000", "111111111111"
ADMINISTRATOR = {"access_key_id": "admin", "secret_access_key": "secret of admin"}


def statement(action, resource="*", effect="Allow", **elements):
    return {"Effect": effect, "Action": action, "Resource": resource} | elements


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})


def users(**declared):
    """Settings with an administrator, and users given as lists of statements or as settings."""

    def user(name, given):
        settings = given if isinstance(given, dict) else {"policies": {"own": policy(*given)}}
        return {"access_keys": [{"id": name, "secret": f"secret of {name}"}]} | settings

    return ADMINISTRATOR | {"users": {name: user(name, each) for name, each in declared.items()}}


def client_of(broker, name, service, **options):
    """A user's client, or with None an anonymous one."""
    if name is None:
        return broker.client(service, config=Config(signature_version=UNSIGNED), **options)
    keys = {"aws_access_key_id": name, "aws_secret_access_key": f"secret of {name}"}
    return broker.client(service, **keys | options)


def signed_headers(name, service, method, url, headers=None, body=b""):
    request = AWSRequest(method, url, headers, body)
    SigV4Auth(Credentials(name, f"secret of {name}"), service, "us-east-1").add_auth(request)
    return dict(request.headers)


def send(method, url, headers=None, body=b""):
    """The status and the text of the reply."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=20)) as connection:
        connection.request(method, url.partition(parts.netloc)[2], body or None, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode(errors="replace")


def deny(condition, action="*", **elements):
    return statement(action, effect="Deny", Condition=condition, **elements)


def denied(action, **parameters):
    error = refusal(action, **parameters)
    return "explicit deny" in error["Message"] or error["Code"] == "403"
