"""The daemon's supplier: one line in over TCP, the reply out, and the connection closes."""

import asyncio
import re
import socket
from asyncio import StreamReader, StreamWriter
from contextlib import suppress

from .events import Refused, checked_input, log
from .network import BACKLOG, MAX_EVENT_BYTES, Patience, address, listen, sent_text, where
from .serving import Events, error_text, reply_text

_HTTP_REQUEST = re.compile(r"[\w-]+ \S+ HTTP/\d(\.\d)?")
_ONE_LINE_ONLY = "Only the first line is an event, and the lines after it were not run."


def tcp(events: Events) -> None:
    patience = Patience(events)
    with listen(*address()) as listener:
        asyncio.run(_serve(listener, events, patience))


async def _serve(listener: socket.socket, events: Events, patience: Patience) -> None:
    async def converse(reader: StreamReader, writer: StreamWriter) -> None:
        try:
            await _converse(reader, writer, events, patience)
        except (OSError, Refused) as error:
            log.info("A connection was dropped: %s", error)
        finally:
            writer.transport.abort()

    limit = MAX_EVENT_BYTES + len("\r")
    server = await asyncio.start_server(converse, sock=listener, limit=limit, backlog=BACKLOG)
    log.info("Listening on %s", where(listener))
    await patience.until_stopping()
    server.close()
    while conversing := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(conversing)


async def _converse(
    reader: StreamReader, writer: StreamWriter, events: Events, patience: Patience
) -> None:
    try:
        async with patience.waiting("a line that ends in a newline"):
            text = await _read_line(reader)
        if text is None:
            return
        turn = await asyncio.wrap_future(events.submit(checked_input(text)))
    except Refused as refusal:
        reply, ran = error_text(refusal.outcome, refusal.report()["error"]), False
    else:
        reply, ran = reply_text(turn), True
        if await _discard(reader, seconds=0):
            advice = "Open a connection for each line, or join them into one."
            reply += error_text("refused", Refused(f"{_ONE_LINE_ONLY} {advice}").report()["error"])

    async with patience.waiting("the client to take its reply and hang up"):
        writer.transport.set_write_buffer_limits(0)  # so that drain() waits for the last byte
        writer.write(reply.encode())
        writer.write_eof()
        # Closing with input unread would reset the connection, and could lose the reply.
        if await _discard(reader, seconds=2) and ran:
            log.warning("More came after the reply. %s", _ONE_LINE_ONLY)
        await writer.drain()


async def _read_line(reader: StreamReader) -> str | None:
    """None if the client hung up without a word, as a check on the port does."""
    too_long = f"The line is longer than {MAX_EVENT_BYTES >> 20} MiB. Send less."
    try:
        data = await reader.readline()
    except ValueError:
        raise Refused(too_long) from None
    if len(line := data.rstrip(b"\r\n")) > MAX_EVENT_BYTES:
        raise Refused(too_long)
    if _HTTP_REQUEST.fullmatch(text := sent_text(line, "the line")):
        raise Refused("This is an HTTP request, which any web page can send. Send a plain line.")
    return text if data else None


async def _discard(reader: StreamReader, seconds: float) -> bool:
    """Reads until the input ends or is silent for `seconds`. Was any of it more than blank?"""
    found = False
    with suppress(TimeoutError):
        while not reader.at_eof():
            async with asyncio.timeout(seconds):
                found |= bool((await reader.read(4 * MAX_EVENT_BYTES)).strip())
            if found and not seconds:
                break
    return found
