"""A small client of a running broker. boto3 is optional, and slower to load than a command runs."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, wraps
from hashlib import sha256
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import click

from fanq.broker.cli.signing import SigningKeys, signed
from fanq.core.api.arn import Arn
from fanq.core.api.errors import ApiError, SetupError

LONG_TIMEOUT = 3600
"""For a request that works through a whole backlog before it is answered."""


def client_command(command: Callable[..., None]) -> click.Command:
    """Make a command whose first parameter is a `BrokerClient`, and which takes `as_json`."""

    @click.command()
    @click.option(
        "--endpoint",
        envvar=["FANQ_ENDPOINT", "AWS_ENDPOINT_URL"],
        metavar="URL",
        help="The broker.  [default: http://127.0.0.1:4566]",
    )
    @click.option(
        "--region",
        envvar=["FANQ_REGION", "AWS_REGION", "AWS_DEFAULT_REGION"],
        help="The region to work in.  [default: the broker's]",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
    @wraps(command)
    def with_client(endpoint: str | None, region: str | None, **parameters: Any) -> None:
        command(BrokerClient(endpoint, region), **parameters)

    return with_client


class BrokerClient:
    def __init__(self, endpoint: str | None, region: str | None) -> None:
        endpoint = endpoint or f"http://127.0.0.1:{os.getenv('FANQ_PORT') or 4566}"
        self.endpoint = (endpoint if "://" in endpoint else f"http://{endpoint}").rstrip("/")
        self.credentials = SigningKeys.from_environment()
        self.timeout: float = 30
        self._region = region

    @cached_property
    def identity(self) -> Any:
        return self.get("identity")

    @property
    def region(self) -> str:
        return self._region or str(self.identity["default_region"])

    def arn(self, service: str, name: str, or_service: str | None = None) -> Arn:
        """What a name, an ARN, a queue's URL, a logical id or a construct path stands for."""
        if arn := Arn.parse(name):
            return arn
        *path, last = name.rstrip("/").split("/")
        if "://" not in name and not (path and path[-1].isdigit()):
            try:
                found = self.get("names", name, service=service, or_service=or_service)
                return self.arn(service, found["arn"])
            except ApiError as error:
                if error.status != 404:
                    raise
            if path:
                kind = "topic" if service == "sns" else "queue"
                raise SetupError(f"No stack has a {kind} '{name}'.")
        account = path[-1] if path and path[-1].isdigit() else self.identity["account"]
        return Arn(service, self.region, account, last)

    def get(self, *path: object, **query: object) -> Any:
        """Read from the API under /_fanq/."""
        with self._open("GET", _admin_path(path), query) as response:
            return json.load(response)

    def post(self, *path: object, **body: object) -> Any:
        return self._send_json("POST", path, body)

    def put(self, *path: object, **body: object) -> Any:
        return self._send_json("PUT", path, body)

    def _send_json(self, method: str, path: tuple[object, ...], body: object) -> Any:
        headers, text = {"content-type": "application/json"}, json.dumps(body).encode()
        with self._open(method, _admin_path(path), {}, headers, text) as response:
            return json.load(response)

    def health(self) -> Any:
        """Unsigned, so the broker answers without loading aiohttp, which it would then keep."""
        with self._open("GET", _admin_path(("health",)), {}, sign=False) as response:
            return json.load(response)

    def pages(self, *path: object, **query: object) -> Iterator[Any]:
        page = self.get(*path, **query)
        yield page
        while page["next"]:
            yield (page := self.get(*path, **query, after=page["next"]))

    def messages(self, *path: object, **query: object) -> Iterator[Any]:
        return (each for page in self.pages(*path, **query) for each in page["messages"])

    def resources(self, kind: str, **query: object) -> list[Any]:
        path = ["queues"] if kind == "queue" else ["resources", kind]
        return [each for page in self.pages(*path, **query) for each in page[path[0]]]

    def lines(self, *path: object) -> Iterator[bytes]:
        with self._open("GET", _admin_path(path), {}) as response:
            yield from response

    def sqs(self, action: str, queue: Arn, **parameters: object) -> Any:
        headers = {
            "content-type": "application/x-amz-json-1.0",
            "x-amz-target": f"AmazonSQS.{action}",
        }
        body = json.dumps(_given(parameters)).encode()
        with self._open("POST", "/", {}, headers, body, queue) as response:
            return json.loads(response.read() or "{}")

    def sns(self, action: str, topic: Arn, parameters: dict[str, object]) -> dict[str, str]:
        """Call an action whose result is flat."""
        from xml.etree import ElementTree

        headers = {"content-type": "application/x-www-form-urlencoded"}
        form = urlencode({"Action": action, "Version": "2010-03-31", **_given(parameters)})
        with self._open("POST", "/", {}, headers, form.encode(), topic) as response:
            result = ElementTree.parse(response).iterfind(f"{{*}}{action}Result/*")
            return {field.tag.partition("}")[2]: field.text or "" for field in result}

    def s3_put(self, path: str, content: bytes) -> None:
        """Create the bucket or the object at `path`."""
        headers = {"x-amz-content-sha256": sha256(content).hexdigest()}
        with self._open("PUT", f"/{path}", {}, headers, content, Arn("s3", self.region, "", path)):
            pass

    @contextmanager
    def queue(self, name: str) -> Iterator[Arn]:
        """The ARN of a queue. If the block finds none there, the error says what there is."""
        arn = self.arn("sqs", name)
        try:
            yield arn
        except ApiError as error:
            if not is_no_such_queue(error):
                raise
            raise self.missing(arn, "queue") from None

    @contextmanager
    def topic(self, name: str) -> Iterator[Arn]:
        """As `queue`. The block must not look for anything else that may be missing."""
        arn = self.arn("sns", name)
        try:
            yield arn
        except ApiError as error:
            if error.code != "NotFound":
                raise
            raise self.missing(arn, "topic") from None

    def missing(self, arn: Arn, *kinds: str) -> SetupError:
        """Says that the ARN names none of these kinds, and what may have been meant."""
        known = [each for kind in kinds for each in self.resources(kind)]
        if elsewhere := [each["arn"] for each in known if each["name"] == arn.resource]:
            hint = f"There is {elsewhere[0]}."
        else:
            hint = suggestion(arn.resource, (each["name"] for each in known))
        return SetupError(
            f"No {' or '.join(kinds)} '{arn.resource}' in {arn.region}. {hint}".strip()
        )

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: dict[str, object],
        headers: dict[str, str] | None = None,
        body: bytes = b"",
        resource: Arn | None = None,
        *,
        sign: bool = True,
    ) -> Iterator[HTTPResponse]:
        region = resource.region if resource else self._region or "us-east-1"
        scope = region, resource.service if resource else "sqs"
        text = urlencode(sorted(_given(query).items()), quote_via=quote)
        try:
            url = urlsplit(self.endpoint)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("it is not an http:// or https:// URL")
            path = url.path + path
            headers = {"host": url.netloc, **(headers or {})}
            if sign:
                credentials = self.credentials or SigningKeys("fanq", "fanq")
                headers = signed(credentials, *scope, method, path, text, headers, body)
            connection = self._connection(url.scheme, url.hostname, url.port)
            with closing(connection):
                connection.request(method, f"{path}?{text}".rstrip("?"), body or None, headers)
                response = connection.getresponse()
                if response.status >= 300:
                    raise self._refusal(response)
                yield response
        except ConnectionRefusedError:
            raise SetupError(
                f"No broker answers at {self.endpoint}. Start one with `fanq serve`, "
                "or give its address with --endpoint."
            ) from None
        except (json.JSONDecodeError, SyntaxError):  # the XML parser's error is a SyntaxError
            raise SetupError(f"What answers at {self.endpoint} is not a fanq broker.") from None
        except (OSError, HTTPException, ValueError) as error:
            raise SetupError(f"Could not talk to {self.endpoint}: {error}.") from None

    def _connection(self, scheme: str, host: str, port: int | None) -> HTTPConnection:
        if scheme == "http":
            return HTTPConnection(host, port, timeout=self.timeout)
        import ssl

        trust = ssl.create_default_context(cafile=os.getenv("AWS_CA_BUNDLE") or None)
        return HTTPSConnection(host, port, timeout=self.timeout, context=trust)

    def _refusal(self, response: HTTPResponse) -> ApiError:
        code, message = _code_and_message(response.read(64 * 1024))
        message = message or f"{self.endpoint} answered {response.status} {response.reason}."
        if code.endswith(("InvalidClientTokenId", "UnrecognizedClientException")):
            message += " Set FANQ_ACCESS_KEY_ID and FANQ_SECRET_ACCESS_KEY."
        return ApiError(code, message, response.status)


def suggestion(word: str, known: Iterable[str]) -> str:
    from fanq.core.resources import place  # slow to load, and only a mistake needs it

    return place.suggestion(word, known)


def is_no_such_queue(error: ApiError) -> bool:
    return error.code.endswith(("QueueDoesNotExist", "NonExistentQueue"))


def _code_and_message(body: bytes) -> tuple[str, str]:
    try:
        if body.startswith(b"{"):
            error = json.loads(body)
            code = error.get("__type") or error.get("code", "")
            return code, error.get("message") or error.get("Message", "")
        from xml.etree import ElementTree

        root = ElementTree.fromstring(body)
        return root.findtext(".//{*}Code", ""), root.findtext(".//{*}Message", "")
    except (ValueError, SyntaxError):
        return "", ""


def _admin_path(parts: tuple[object, ...]) -> str:
    return "/_fanq/" + "/".join(quote(str(part), safe="") for part in parts)


def _given(parameters: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in parameters.items() if value is not None}
