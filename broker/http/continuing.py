"""`Expect: 100-continue`, by which a client holds back its body until it is wanted."""

from aiohttp import HttpVersion11, web


async def invite_body(request: web.Request) -> None:
    expectation = request.headers.get("Expect", "").lower()
    if expectation == "100-continue" and request.version == HttpVersion11:
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0  # or aiohttp takes the reply to have begun
