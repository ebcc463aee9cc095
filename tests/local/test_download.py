"""Choosing and fetching a model, from a stand-in for the hub on loopback that serves tiny random weights."""

import hashlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gguf
import numpy as np
import pytest

from hive_nb import Hive
from hive_nb.engine.events import Notice, Progress
from hive_nb.providers.local import machine
from hive_nb.providers.local.convert import convert
from hive_nb.providers.local.server import server_for
from tests.support.scripted import wait_until

READY, WEIGHTS = "ggml-org/SmolLM3-3B-GGUF", "HuggingFaceTB/SmolLM3-3B"
GB = 10**9


@pytest.fixture(scope="session")
def tensors():
    shapes = {"embed_tokens": (258, 64), "norm": (64,)}
    shapes |= {f"layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (64, 64) for name in ("gate", "up", "down")}
    random = np.random.default_rng(0)
    return {f"model.{name}.weight": random.normal(size=shape).astype("f4") for name, shape in shapes.items()}


@pytest.fixture(scope="session")
def weights(tensors):
    header, body = {}, b""
    for name, values in tensors.items():
        data = (values.view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [len(body), len(body + data)]}
        body += data
    listing = json.dumps(header).encode()
    config = {"model_type": "smollm3", "vocab_size": 258, "bos_token_id": 257, "eos_token_id": 257}
    config |= {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "rope_theta": 1e4}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    config |= {"max_position_embeddings": 4096, "rms_norm_eps": 1e-6}
    vocabulary = {letter: byte for byte, letter in gguf.vocab.bytes_to_unicode().items()} | {"ab": 256}
    end = {"id": 257, "content": "<|im_end|>", "special": True}
    tokenizer = {"model": {"vocab": vocabulary, "merges": [["a", "b"]]}, "added_tokens": [end]}
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "chat_template.jinja": b"{% for message in messages %}{{ message.content }}{% endfor %}",
        "model.safetensors": len(listing).to_bytes(8, "little") + listing + body,
    }


@pytest.fixture(scope="session")
def ready_file(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    for name, content in weights.items():
        (folder / name).write_bytes(content)
    convert(folder, folder / "tiny.gguf", "Q8_0", lambda *_: None)
    return folder / "tiny.gguf"


class HubHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        repository = "/".join(path.removeprefix("/api/models").split("/")[1:3])
        if repository not in hub.repositories:
            return self.send_error(403)
        files, start = hub.repositories[repository], 0
        if path == f"/api/models/{repository}":
            content = json.dumps({"id": repository}).encode()
        elif path.startswith("/api/"):
            content = json.dumps([self.entry(name, data) for name, data in files.items()]).encode()
        else:
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
            hub.fetched.append((Path(path).name, start))
            content = files[Path(path).name][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if not path.startswith("/api/") and not hub.flowing.wait(60):
            return None
        return self.wfile.write(content)

    def entry(self, name, data):
        size = self.server.claimed_size or len(data)
        large = {"oid": hashlib.sha256(data).hexdigest(), "size": size, "pointerSize": 1}
        is_large = name.endswith((".gguf", ".safetensors"))
        return {"type": "file", "path": name, "oid": "0", "size": size} | ({"lfs": large} if is_large else {})


@pytest.fixture
def hub(project, monkeypatch, weights, ready_file):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as hub:
        ready = {"tiny-f16.gguf": b"larger", "tiny-Q4_K_M.gguf": ready_file.read_bytes()}
        hub.repositories, hub.fetched, hub.claimed_size = {READY: ready, WEIGHTS: weights}, [], 0
        hub.flowing, hub.handle_error = threading.Event(), lambda *_: None
        hub.flowing.set()
        hub.models = Path(os.environ["HIVE_HOME"]) / "models"
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(project / "hf"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield hub
        hub.flowing.set()
        hub.shutdown()
    for model in hub.models.glob("*.gguf"):
        server_for(model).end()


def greet(model="local:SmolLM3-3B", **options):
    return Hive(model=model, max_output_tokens=2).dispatch("Hello", **options)


def stored(hub):
    return sorted(path.name for path in hub.models.iterdir() if path.suffix != ".lock")


def leave_partial(hub, content):
    (hub.models / "SmolLM3-3B.partial").mkdir(parents=True)
    (hub.models / "SmolLM3-3B.partial" / "tiny-Q4_K_M.gguf").write_bytes(content)


def test_the_ready_file_is_announced_then_fetched_once_in_silence(hub, ready_file, capfd):
    events = []
    assert greet(on_event=events.append).usage.output
    first, *_ = told = [event for event in events if isinstance(event, Notice | Progress)]
    assert f"MB from {READY}" in first.text
    assert Progress("Downloading SmolLM3-3B", *[ready_file.stat().st_size] * 2) in told
    assert greet().usage.output
    assert (hub.fetched, stored(hub)) == ([("tiny-Q4_K_M.gguf", 0)], ["SmolLM3-3B.gguf"])
    assert capfd.readouterr() == ("", "")


def test_weights_are_converted_where_the_ready_file_is_refused(hub):
    del hub.repositories[READY]
    assert greet().usage.output
    assert stored(hub) == ["SmolLM3-3B.gguf"]


def test_conversion_keeps_the_values_and_interleaves_each_head(ready_file, tensors):
    written = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(ready_file).tensors}
    queries, values = (tensors[f"model.layers.0.self_attn.{name}_proj.weight"] for name in "qv")
    assert np.allclose(written["blk.0.attn_v.weight"], values, atol=0.06)
    assert np.allclose(written["blk.0.attn_q.weight"][[0, 1, 2, 33]], queries[[0, 16, 1, 48]], atol=0.06)


def test_stop_leaves_no_model_and_the_next_run_resumes(hub, ready_file):
    leave_partial(hub, ready_file.read_bytes()[:5000])
    hub.flowing.clear()
    for event in Hive(model="local:SmolLM3-3B").stream("Hello"):
        if isinstance(event, Notice):
            break
    assert stored(hub) == ["SmolLM3-3B.partial"]
    hub.flowing.set()
    assert greet().usage.output
    assert hub.fetched[-1] == ("tiny-Q4_K_M.gguf", 5000)


def test_a_damaged_download_is_thrown_away(hub):
    leave_partial(hub, b"something else")
    assert "was damaged" in greet().error
    assert greet().usage.output


def test_two_kernels_download_once(hub, kernel):
    def release(event):
        if isinstance(event, Notice) and "Another kernel" in event.text:
            hub.flowing.set()

    hub.flowing.clear()
    cell = kernel.start(
        "from hive_nb import Hive\n"
        "assert Hive(model='local:SmolLM3-3B', max_output_tokens=2).dispatch('Hello').usage.output"
    )
    wait_until(lambda: hub.fetched)
    assert greet(on_event=release).usage.output
    assert kernel.finish(cell).ok
    assert len(hub.fetched) == 1


def test_too_little_disk_is_said_before_downloading(hub):
    hub.claimed_size = 10**15
    assert "needs 1,000,000.0 GB of disk" in greet().error
    assert not hub.fetched


def test_any_hub_name_or_file_can_be_the_model(hub, ready_file):
    for name in (f"local:{READY}:q4_k_m", f"local:{ready_file}"):
        result = greet(name)
        assert (result.model, bool(result.usage.output)) == (name, True), result.error
    server_for(ready_file).end()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("SmolLM3", "Did you mean SmolLM3-3B?"),
        ("../../etc", "There is no embedded model"),
        ("models/missing.gguf", "There is no model file"),
        ("nobody/nothing", "does not serve nobody/nothing (HTTP 403)"),
        (f"{READY}:Q2_K", "no single GGUF file named like Q2_K"),
    ],
)
def test_a_wrong_name_gets_one_line(hub, name, message):
    error = greet(f"local:{name}").error
    assert message in error
    assert "\n" not in error


def test_a_hub_out_of_reach_gets_one_line(hub):
    hub.shutdown()
    hub.server_close()
    assert greet().error.startswith("Could not get SmolLM3-3B from the model hub")


def test_without_the_extra_or_a_key_both_ways_forward_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    error = Hive().dispatch("Hello").error
    assert "ANTHROPIC_API_KEY" in error
    assert "[local]" in error


@pytest.mark.parametrize(("free", "size"), [(8, "SmolLM3-3B"), (3.5, "SmolLM2-1.7B"), (1.8, "SmolLM2-360M")])
def test_the_size_fits_the_memory_and_then_stays(monkeypatch, free, size):
    monkeypatch.setattr(machine, "available_memory", lambda: free * GB)
    assert Hive().use_provider("local") == f"local:{size}"
    monkeypatch.setattr(machine, "available_memory", lambda: 0)
    assert Hive().use_provider("local") == f"local:{size}"


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/kernel\n",
            "sys/fs/cgroup/pod/kernel/memory.max": "max",
            "sys/fs/cgroup/pod/memory.max": "2000",
            "sys/fs/cgroup/pod/memory.current": "900",
            "sys/fs/cgroup/pod/memory.stat": "anon 500\ninactive_file 400\n",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/1\n1:cpu,cpuacct:/docker/1\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000",
            "sys/fs/cgroup/memory/memory.usage_in_bytes": "500",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_containers_limits_count(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert (machine.available_memory(tmp_path), machine.usable_cores(tmp_path)) == (1500, 1)
