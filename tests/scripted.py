"""A model server on loopback that answers from a script, in the OpenAI or Anthropic wire format."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    """A model's reply. A call is (name, arguments); arguments given as text go unchanged."""

    text: str = ""
    calls: tuple = ()
    usage: tuple | None = (1000, 0, 0, 100)  # fresh input, cache read, cache write, output
    thinking: tuple | None = None  # (text, signature)
    finish: str | None = None
    refusal: str | None = None


@dataclass
class Raw:
    status: int
    body: str


HANG_UP = Raw(0, "")  # closes the connection with no response


def bash(command, **more):
    return Say(calls=(("bash", {"command": command}),), **more)


def submit(note="", **more):
    return Say(calls=(("submit", {"note": note}),), **more)


def failure(status, message, kind="invalid_request_error"):
    return Raw(status, json.dumps({"type": "error", "error": {"type": kind, "message": message}}))


def asks_for_summary(request):
    return request.get("tool_choice") in ("none", {"type": "none"})


class Server:
    """`script` is a list, whose last item repeats, or a function of the request."""

    def __init__(self, script, wire="openai", keep=True):
        self.script, self.wire, self.keep = script, wire, keep
        self.requests = []
        self.models = [{"id": "scripted"}]
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def model(self):
        return f"{self.wire}/scripted"

    @property
    def url(self):
        return f"http://127.0.0.1:{self._http.server_port}" + "/v1" * (self.wire == "openai")

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, request):
        with self._lock:
            self.requests.append(request if self.keep else None)
            number = len(self.requests)
        if callable(self.script):
            reply = self.script(request)
        else:
            reply = self.script[min(number, len(self.script)) - 1]
        if isinstance(reply, Raw):
            return reply
        render = _openai if self.wire == "openai" else _anthropic
        return Raw(200, json.dumps(render(reply, number) | {"model": request["model"]}))


class _Http(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Tests kill clients in the middle of a call."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(self.server.owner.answer(request))

    def do_GET(self):
        self._send(Raw(200, json.dumps({"data": self.server.owner.models})))

    def _send(self, reply):
        if reply is HANG_UP:
            return
        body = reply.body.encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _openai(say, number):
    message = {"role": "assistant", "content": say.text or None, "refusal": say.refusal}
    for index, (name, arguments) in enumerate(say.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = {"id": f"call_{number}_{index}", "type": "function"}
        call["function"] = {"name": name, "arguments": text}
        if say.thinking:
            call["extra_content"] = {"google": {"thought_signature": say.thinking[1]}}
        message.setdefault("tool_calls", []).append(call)
    if say.thinking:
        message["reasoning_content"] = say.thinking[0]
        message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": say.thinking[1]}]
    finish = say.finish or ("tool_calls" if say.calls else "stop")
    body = {"id": f"reply{number}", "object": "chat.completion", "created": 1}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if say.usage:
        fresh, read, write, output = say.usage
        body["usage"] = {
            "prompt_tokens": fresh + read + write,
            "completion_tokens": output,
            "total_tokens": sum(say.usage),
            "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": write},
            "completion_tokens_details": {"reasoning_tokens": output // 2},
        }
    return body


def _anthropic(say, number):
    content = []
    if say.thinking:
        content.append(
            {"type": "thinking", "thinking": say.thinking[0], "signature": say.thinking[1]}
        )
    if say.text:
        content.append({"type": "text", "text": say.text})
    for index, (name, arguments) in enumerate(say.calls):
        content.append(
            {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": arguments}
        )
    finish = "tool_use" if say.calls else "end_turn"
    finish = "refusal" if say.refusal else "max_tokens" if say.finish == "length" else finish
    body = {"id": f"reply{number}", "type": "message", "role": "assistant", "content": content}
    body |= {"stop_reason": finish, "stop_sequence": None}
    if say.usage:
        names = "input_tokens cache_read_input_tokens cache_creation_input_tokens output_tokens"
        body["usage"] = dict(zip(names.split(), say.usage, strict=True))
    return body
