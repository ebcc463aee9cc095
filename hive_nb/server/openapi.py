"""The description that `/openapi.json` serves."""

from __future__ import annotations

from typing import Any

from hive_nb import __version__
from hive_nb.history.sessions import LONGEST_NAME
from hive_nb.server.chats import LONGEST_MESSAGE

_TEXT, _COUNT = {"type": "string"}, {"type": "integer"}
_SESSION_ID = _TEXT | {"minLength": 1, "maxLength": LONGEST_NAME}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list_of(**properties: Any) -> dict[str, Any]:
    return {"type": "array", "items": _object(**properties)}


def _content(schema: dict[str, Any], media_type: str = "application/json") -> dict[str, Any]:
    return {"content": {media_type: {"schema": schema}}}


def _operation(summary: str, answer: dict[str, Any], *in_path: str, **more: Any) -> dict[str, Any]:
    refused = {"description": "Refused or failed, with the cause and the next step."} | _content(_object(error=_TEXT))
    return {
        "summary": summary,
        "parameters": [{"name": name, "in": "path", "required": True, "schema": _TEXT} for name in in_path],
        "responses": {"200": {"description": "Done."} | answer, "default": refused},
    } | more


def _body(schema: dict[str, Any], media_type: str = "application/json") -> dict[str, Any]:
    return {"required": True} | _content(schema, media_type)


_CHAT = _object(
    message=_TEXT | {"minLength": 1, "maxLength": LONGEST_MESSAGE}, sessionId=_SESSION_ID | {"default": "default"}
) | {"required": ["message"]}
_FILE = _object(name=_TEXT, savedName=_TEXT, path=_TEXT, size=_COUNT, mimeType=_TEXT, type=_TEXT, src=_TEXT)
_SESSION = _object(id=_TEXT, messages=_list_of(role={"enum": ["user", "assistant"]}, content=_TEXT))

DESCRIPTION = {
    "openapi": "3.1.0",
    "info": {
        "title": "hive-nb",
        "version": __version__,
        "description": "Streaming, questions and approvals are on the WebSocket /ws/chat; administration on /ws/admin.",
    },
    "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    "security": [{"token": []}],
    "paths": {
        "/health": {"get": _operation("Is it up?", _content(_object(status=_TEXT, timestamp=_TEXT)), security=[])},
        "/api/chat": {
            "post": _operation(
                "Run a turn on a session", _content(_object(response=_TEXT, sessionId=_TEXT)), requestBody=_body(_CHAT)
            )
        },
        "/api/sessions": {
            "get": _operation(
                "List named sessions", _content(_object(sessions=_list_of(id=_TEXT, messageCount=_COUNT)))
            )
        },
        "/api/sessions/{id}": {
            "get": _operation("Read a session", _content(_object(session=_SESSION)), "id"),
            "delete": _operation("Erase a session", _content(_object(success={"type": "boolean"})), "id"),
        },
        "/api/plugins": {
            "get": _operation("List addons", _content(_object(plugins=_list_of(id=_TEXT, name=_TEXT, version=_TEXT))))
        },
        "/api/upload": {
            "post": _operation(
                "Put a file in the project",
                _content(_FILE),
                requestBody=_body(_object(file=_TEXT | {"format": "binary"}), "multipart/form-data"),
            )
        },
        "/files/{savedName}": {"get": _operation("Download a file", _content({}, "*/*"), "savedName")},
        "/webhook/{plugin}/{appId}": {
            "post": _operation(
                "Deliver a signed event to a channel",
                _content({}),
                "plugin",
                "appId",
                requestBody=_body({"type": "object"}),
                security=[],
            )
        },
    },
}
