"""gRPC, through grpcio. A connection has one call at a time."""

import asyncio
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions
from google.protobuf.message import DecodeError

from harness.load.exchange import Exchange, Failure, GiveUp
from harness.load.grpc_methods import Methods, by_reflection, from_proto
from harness.load.hang_ups import calm
from harness.load.order import Order, OrderedStep, fill
from harness.text.addresses import is_loopback

# The verbs with which the usual style guides begin a method that only reads.
_READS = re.compile(r"(Batch)?(Get|List|Read|Search|Query|Describe|Lookup|Find|Watch|Ping|Echo)(?![a-z])|Check$")
_ADVICE = "Check the request and the server's log. `status:` or --status names the statuses to expect"


class GrpcClient:
    def __init__(self, order: Order) -> None:
        self.connections = 0
        self._order = order
        self._methods: Methods = {}
        self._idle: list[tuple[grpc.aio.Channel, int]] = []  # with how often each was used
        self._options = [
            ("grpc.use_local_subchannel_pool", 1),  # or all channels would share one connection
            ("grpc.enable_retries", 0),
            ("grpc.enable_channelz", 0),
            ("grpc.enable_http_proxy", int(not is_loopback(order.server.hostname or ""))),
            ("grpc.max_receive_message_length", -1),
        ]

    def _channel(self, flavour: Any) -> Any:
        server, authority = self._order.server, os.environ.get("SSL_CERT_FILE", "")
        if server.scheme == "grpc":
            return flavour.insecure_channel(server.netloc, self._options)
        credentials = grpc.ssl_channel_credentials(Path(authority).read_bytes() if os.path.isfile(authority) else None)
        return flavour.secure_channel(server.netloc, credentials, self._options)

    async def open(self) -> None:
        order, ones = self._order, defaultdict[str, str](lambda: "1")
        names = [step.method for step in order.steps]
        if order.proto:
            self._methods = await asyncio.to_thread(from_proto, Path(order.proto), names)
        else:
            with self._channel(grpc) as channel:
                options = {"timeout": max(order.timeout_s, 10), "metadata": _metadata(order.steps[0], ones)}
                self._methods = await asyncio.to_thread(by_reflection, channel, names, **options)
        for step in order.steps:
            if len(step.messages) > 1 and not self._methods[step.method].client_streaming:
                raise GiveUp(f"has several messages for {step.method}, which takes one. Give it with `json:`")

    def is_safe(self, step: OrderedStep) -> bool:
        method = self._methods[step.method]
        has_no_effect = method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS
        return has_no_effect or bool(_READS.match(method.name)) or method.server_streaming > method.client_streaming

    async def send(self, exchange: Exchange) -> None:
        step, method = exchange.step, self._methods[exchange.step.method]
        messages = [_encoded(method, fill(each, exchange.values)) for each in step.messages] or [b""]
        channel, uses = self._idle.pop() if self._idle else (self._channel(grpc.aio), 0)
        self.connections += not uses
        exchange.is_stream = method.server_streaming
        code, details, is_sound = grpc.StatusCode.OK, "", True
        try:
            await _call(channel, method, messages, exchange)
        except grpc.aio.AioRpcError as error:
            code, details = error.code(), error.details() or ""
            is_sound = code is not grpc.StatusCode.UNAVAILABLE  # such a channel would pause before it tried again
        except (ValueError, DecodeError) as error:
            raise Failure("failed ({})", str(error)) from None
        finally:
            if (
                is_sound
                and not (exchange.intent.resets or exchange.intent.closes)
                and (uses + 1 != self._order.keep_alive or (uses and calm.is_set()))
            ):
                self._idle.append((channel, uses + 1))
            else:
                await channel.close()
        exchange.status = code.name
        if code.name not in (step.statuses or ["OK"]):
            exchange.start = details.encode()
            raise Failure(f"got {code.name}", remedy=_ADVICE)

    def cookies(self) -> Iterator[str]:
        yield from ()

    def forget(self, user: int) -> None:
        """It keeps nothing of one."""

    async def disconnect(self) -> None:
        while self._idle:
            await self._idle.pop()[0].close()

    close = disconnect


async def _call(channel: Any, method: MethodDescriptor, messages: list[bytes], exchange: Exchange) -> None:
    step, intent = exchange.step, exchange.intent
    path, metadata = f"/{step.method}", _metadata(step, exchange.values)

    def take(answer: bytes) -> None:
        text = _as_json(method, answer) if step.contains or step.lacks else b""
        exchange.take(text, is_last=not method.server_streaming)

    if not (method.client_streaming or method.server_streaming or intent.hangs_up or intent.is_impatient):
        exchange.begin()
        return take(await channel.unary_unary(path)(messages[0], metadata=metadata))
    # On the wire every call is a stream. As one, it tells when it has been sent, so that it is not cancelled before.
    call = channel.stream_stream(path)(metadata=metadata)

    async def converse() -> None:
        with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):  # the server has ended it, and `read` says how
            for message in messages:
                await call.write(message)
            await call.done_writing()
        exchange.begin()
        while (answer := await call.read()) is not grpc.aio.EOF:
            take(answer)

    # grpcio never frees a message that arrives for a task which was cancelled. So only the call is.
    task = asyncio.ensure_future(converse())
    try:
        await asyncio.shield(task)
    finally:
        call.cancel()
        await asyncio.gather(task, return_exceptions=True)


def _metadata(step: OrderedStep, values: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name.lower(), fill(text, values)) for name, text in step.headers.items())


@lru_cache(64)
def _encoded(method: MethodDescriptor, text: str) -> bytes:
    message, pool = message_factory.GetMessageClass(method.input_type)(), method.input_type.file.pool
    try:
        return json_format.Parse(text, message, descriptor_pool=pool).SerializeToString()
    except json_format.ParseError as error:
        raise Failure("does not take its message ({})", str(error), "Check its fields") from None


def _as_json(method: MethodDescriptor, answer: bytes) -> bytes:
    message, pool = message_factory.GetMessageClass(method.output_type).FromString(answer), method.input_type.file.pool
    document = json_format.MessageToDict(message, preserving_proto_field_name=True, descriptor_pool=pool)
    return json.dumps(document, ensure_ascii=False).encode() + b"\n"
