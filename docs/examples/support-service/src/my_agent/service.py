"""All the glue between FastAPI and the agent: `uvicorn my_agent.service:app`."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import StrictBool

from .agent import AGENT
from .lyman.codec import JSON
from .lyman.parts.sessions import Session, SessionConflict, keep_sessions
from .lyman.runner import Runner
from .lyman.turn import result_of
from .shop import AsCustomer, AsStaff

app = FastAPI()
runner = Runner(AGENT.from_env(), keep_sessions)


def begin(text: Annotated[str, Body(embed=True, min_length=1)], account: AsCustomer) -> Any:
    return Session(account.customer).begin(runner, text)


@app.post("/chat", response_class=EventSourceResponse)
async def chat(turn: Annotated[Any, Depends(begin)], account: AsCustomer) -> AsyncIterator[Any]:
    async for event in runner.stream_async(turn, deps=account):
        data = result_of(event.turn) if event.turn else event.text
        yield ServerSentEvent(event=event.kind, data=data)


@app.post("/customers/{customer}/decisions")
def decide(decisions: dict[str, StrictBool | str], account: AsStaff) -> JSON:
    turn = Session(account.customer).decide(runner, decisions)
    return result_of(runner.run(turn, deps=account))


@app.exception_handler(SessionConflict)
def conflict(request: Request, error: SessionConflict) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 409)
