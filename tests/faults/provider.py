"""A scripted provider that fails at random and keeps its own bill. A run's seed decides every reply."""

import json
import random
import re
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from hive_nb.engine import compaction
from tests.support.scripted import Raw, Say, call, fail

PRICES = (1, 2)
"""Dollars a million tokens, in and out."""
MOST_OUTPUT = 1500
FILE_TEXT = "a line\n" * 10
_TASK = re.compile(r"soak (\d+)((?: worker \d)?)(?:\s+Item:\s+(.*))?")
_CODE = [
    {"code": "frame.a.sum()"},
    {"code": "frame.set_index('a', inplace=True); rows.append(9)"},
    {"code": "made = [len(rows)]", "keep": ["made"]},
    {"code": "frame = frame.assign(b=1); rows = rows + [4]", "keep": ["frame", "rows"]},
    {"code": "large = large + 1", "keep": ["large"]},
    {"code": "import time; time.sleep(0.3); rows = []", "keep": ["rows"]},
    {"code": "rows.clear(); 1 / 0", "keep": ["rows"]},
    {"code": "import os; os._exit(3)"},
    {"code": "import subprocess; subprocess.Popen(['sleep', '300']).pid > 0"},
    {"code": "import time; time.sleep(300)"},
]
_COMMANDS = ["echo done", "sleep 0.3; exit 2", "sleep 300 & sleep 300"]
_MALFORMED = [
    ("python", '{"code": "1 +'),
    ("python", {"code": 7, "keep": "rows"}),
    ("python", '["rows"]'),
    ("python", '{"code": "\\ud83d\\u0000", "keep": [NaN]}'),
    ("agent", {"role": "nobody"}),
    ("", ""),
    ("no such tool", {}),
]
_REFUSALS = {
    "rate limit": [fail(429, headers={"retry-after": "0.05"})],
    "server error": [fail(500), fail(503, headers={"retry-after": "0"}), Raw(b"<h1>Bad gateway</h1>", 502)],
    "full context": [fail(400, "maximum context length exceeded", code="context_length_exceeded")],
}
_WEIGHTS = {
    "rate limit": 6,
    "server error": 5,
    "full context": 1,
    "cut stream": 5,
    "garbled stream": 2,
    "silent stream": 2,
    "malformed call": 6,
    "no usage": 3,
}


@dataclass
class Account:
    """What the provider saw of one run."""

    requests: Counter = field(default_factory=Counter)
    billed: float = 0.0
    faults: set = field(default_factory=set)
    has_unanswered_call: bool = False


class Provider:
    def __init__(self):
        self.accounts = defaultdict(Account)
        self._latest_seeds = {}
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            if request.messages[0]["content"] == compaction.INSTRUCTIONS:  # It may quote only earlier runs.
                seed, task = self._latest_seeds[request.path], ["summary"]
            else:
                said = "\n".join(message["content"] for message in request.messages if message["role"] == "user")
                seed, *task = _TASK.findall(said)[-1]
            self._latest_seeds[request.path] = seed
            account = self.accounts[int(seed)]
            account.requests[tuple(task)] += 1
            step = account.requests[tuple(task)]
            chance = random.Random(f"{seed} {task} {step}")
            asked = [entry["id"] for message in request.messages for entry in message.get("tool_calls", [])]
            answered = [message["tool_call_id"] for message in request.messages if message["role"] == "tool"]
            account.has_unanswered_call |= asked != answered
            (fault,) = chance.choices([*_WEIGHTS, None], [*_WEIGHTS.values(), 70])
            account.faults.add(fault)
            if fault in _REFUSALS:
                return chance.choice(_REFUSALS[fault])
            reply = call(chance.choice(_MALFORMED)) if fault == "malformed call" else _next(request, seed, step, chance)
            reply = _metered(reply, request, fault, chance)
            account.billed += (reply.usage[0] * PRICES[0] + reply.usage[1] * PRICES[1]) / 1e6
        return _spoiled(reply, fault, chance)


def _next(request, seed, step, chance):
    if not request.tools or chance.random() < step / 4 - 0.15:
        return Say("It is about forty two.", pause=chance.choice([0, 0, 0.02]))
    if "agent" in request.tools and chance.random() < 0.45:
        tasks = [
            {
                "role": chance.choice(["general", "general", "explore"]),
                "task": f"soak {seed} worker {number}",
                "background": chance.random() < 0.2,
            }
            for number in range(chance.randint(1, 4))
        ]
        return call(*[("agent", task) for task in tasks])
    if "bash" in request.tools and (draw := chance.random()) < 0.45:
        if draw < 0.2:
            return call(("bash", {"command": chance.choice(_COMMANDS), "timeout": 1}))
        return call(("write_file", {"path": f"written-{seed}-{chance.randrange(3)}.txt", "content": FILE_TEXT}))
    return call(("python", chance.choice(_CODE)))


def _metered(reply, request, fault, chance):
    """The dearest honest provider: a token for each byte, and reasoning that may use up the limit."""
    texts = [json.dumps(request.body.get("tools", ""), separators=(",", ":"), ensure_ascii=False)]
    for message in request.messages:
        texts += [message["content"], *("".join(entry["function"].values()) for entry in message.get("tool_calls", []))]
    limit = request.body["max_tokens"]
    visible = len(reply.text) + sum(len(name + json.dumps(arguments)) for name, arguments in reply.calls)
    # With no count to go by, Hive can know nothing of hidden reasoning.
    wanted = visible if fault == "no usage" else visible + chance.choice([0, 200, 1000])
    output = {"silent stream": 0, "cut stream": limit, "garbled stream": limit}.get(fault, min(limit, wanted))
    usage = len("".join(texts).encode()), output
    return replace(reply, usage=usage, finish="length" if wanted > limit else None)


def _spoiled(reply, fault, chance):
    match fault:
        case "cut stream":
            return replace(reply, cut=True)
        case "garbled stream":
            return Raw(b'data: {"choices": [{"delta": {"content": "It \xff\n\n')
        case "silent stream":
            return replace(reply, **chance.choice([{"wait": 300}, {"text": "It is", "pause": 300}]))
        case "no usage":
            return replace(reply, usage=None)
    return replace(reply, wait=chance.choice([0, 0, 0.05]))
