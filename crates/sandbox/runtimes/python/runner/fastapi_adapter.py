"""Calls a FastAPI app through ASGI, on a real event loop and without threads."""

import asyncio
import contextlib
import contextvars
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVarTuple
from urllib.parse import unquote

from .determinism import set_attrs
from .project import format_traceback
from .serving import Handler, Headers

Arguments = TypeVarTuple("Arguments")

WARM_UP_PROJECT = {
    "app/main.py": """
from typing import Annotated, Literal
import fastapi.middleware.cors, fastapi.responses, starlette.middleware.base
from fastapi import APIRouter, Body, Depends, FastAPI, Header, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

class Item(BaseModel):
    model_config = ConfigDict(extra="ignore")
    name: str = Field(min_length=1)
    size: int | None = None
    kind: Literal["a", "b"] = "a"
    tags: list[str] = []

def get_user(request: Request, token: HTTPAuthorizationCredentials | None = Depends(HTTPBearer())):
    yield token

async def get_item(id: int, authorization: Annotated[str | None, Header()] = None):
    if id == 2:
        raise HTTPException(403, "forbidden")
    return {"name": "a", "size": 1 // (id - 3)}

router = APIRouter(prefix="/items", dependencies=[Depends(get_user)])

@router.get("/{id}")
def read_item(q: str = "", row: dict = Depends(get_item)):
    return [row]

@router.post("/{id}", status_code=201, response_model=Item)
async def create_item(id: int, body: Item):
    return body.model_dump(exclude_unset=True)

@router.patch("/{id}")
def update_item(id: str, body: dict = Body()) -> dict:
    return body

app = FastAPI(openapi_url=None)
app.include_router(router)

@app.middleware("http")
async def forward_request(request, call_next):
    return await call_next(request)
"""
}


async def run_inline(function: Callable[..., Any], *arguments: Any, **_: Any) -> Any:
    return contextvars.copy_context().run(function, *arguments)


class Loop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, func: Any, *args: *Arguments) -> Any:
        return self.create_task(run_inline(func, *args))


set_attrs(importlib.import_module("anyio.to_thread"), run_sync=run_inline)
# FastAPI tokenises each handler's source only to add a line number to errors, which have a traceback anyway.
set_attrs(importlib.import_module("fastapi.routing"), _extract_endpoint_context=lambda _: {})
# Keeps the event loop and the app's lifespan context open until `unload_app`.
exit_stack = contextlib.ExitStack()


def load() -> Handler:
    loop = exit_stack.enter_context(contextlib.closing(Loop()))
    app = importlib.import_module("app.main").app
    state: dict[str, Any] = {}
    if router := getattr(app, "router", None):
        lifespan = router.lifespan_context(app)
        state.update(loop.run_until_complete(lifespan.__aenter__()) or {})
        exit_stack.callback(lambda: loop.run_until_complete(lifespan.__aexit__(None, None, None)))
    return lambda *request: loop.run_until_complete(call(app, state, *request))


def unload_app() -> None:
    exit_stack.close()


async def call(
    app: Any, state: dict[str, Any], method: str, target: str, headers: Headers, body: bytes
) -> tuple[int, Headers, bytes]:
    path, _, query = target.partition("?")
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": method,
        "scheme": "http",
        "path": unquote(path),
        "raw_path": path.encode(),
        "root_path": "",
        "query_string": query.encode(),
        "headers": [(name.encode(), value.encode()) for name, value in headers],
        "client": ("127.0.0.1", 50000),
        "server": ("localhost", 80),
        "state": dict(state),
    }
    pending_messages = [{"type": "http.request", "body": body, "more_body": False}]
    response_start: dict[str, Any] = {"status": 500, "headers": ()}
    chunks: list[bytes] = []
    finished = asyncio.Event()

    async def receive() -> dict[str, Any]:
        if pending_messages:
            return pending_messages.pop()
        await finished.wait()
        return {"type": "http.disconnect"}

    async def send(message: dict[str, Any]) -> None:
        if message["type"] == "http.response.start":
            response_start.update(message)
        else:
            chunks.append(message.get("body", b""))
            if not message.get("more_body"):
                finished.set()

    try:
        await app(scope, receive, send)
    except Exception as error:
        sys.stderr.write(format_traceback(error))
    response_headers = [
        (name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response_start["headers"]
    ]
    return response_start["status"], response_headers, b"".join(chunks)
