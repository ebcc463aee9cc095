"""Starting, load and shutdown: each test has a server of its own."""

import asyncio
import json
import shutil
import socket
import sys
import threading

import psutil
import pytest
from websockets.asyncio.client import connect

from hive_nb import Hive
from hive_nb.cli.main import main
from hive_nb.server import config
from tests.server.serving import Served, request_frame
from tests.support.scripted import Say

AT_ONCE = 200


def test_200_streaming_chats_at_once_keep_their_sessions_apart_in_flat_memory(own_site):
    everyone = threading.Barrier(AT_ONCE, timeout=90)

    def echo(request):
        everyone.wait()  # No reply begins until all 200 are in progress.
        return " ".join([message["content"] for message in request.messages if message["role"] == "user"] * 5)

    async def chat(served, session):
        async with connect(served.address(), proxy=None, open_timeout=90) as connection:
            for prompts in ([f"{session}-a"], [f"{session}-a", f"{session}-b"]):
                await connection.send(request_frame("chat.send", prompt=prompts[-1], threadId=session))
                text = ""
                while (frame := json.loads(await connection.recv())).get("event") != "agent.complete":
                    assert frame.get("data", frame.get("result"))["threadId"] == session
                    text += frame.get("data", {}).get("text", "")
                assert frame["data"]["success"], frame
                assert text == " ".join(prompts * 5)

    async def wave(served, number):
        await asyncio.gather(*(chat(served, f"s{number}-{n}") for n in range(AT_ONCE)))

    own_site.model.otherwise = echo
    with Served("serve", **own_site.options) as served:
        process, sizes = psutil.Process(served.process.pid), []
        for number in range(3):
            asyncio.run(wave(served, number))
            sizes.append(process.memory_info().rss / 2**20)
        assert len(served.http.get("/api/sessions").json()["sessions"]) == 3 * AT_ONCE
        assert not served.log
    # The first wave grows the heap to what 200 runs need.
    assert sizes[-1] - sizes[0] < 15, sizes


def test_a_new_token_is_printed_and_shutdown_loses_nothing(own_site):
    release, model = threading.Event(), own_site.model
    model.on("short", Say("Finished.", wait=release))
    model.on("long", Say("word " * 5000, pause=0.02))
    with Served("serve", token=None, **own_site.options) as served:
        served.use_token(served.process.stdout.readline().split()[-1])
        assert len(served.token) == 48
        assert (own_site.project / "service").read_text() == "started"
        with served.socket() as client, served.socket("admin") as admin:
            for prompt in ("short", "long"):
                client.result("chat.send", prompt=prompt, threadId=prompt)
            model.wait_for(2)
            served.process.terminate()
            admin.until("server.shutting_down")
            assert client.request("chat.send", prompt="late")["error"]["code"] == "AGENT_NOT_READY"
            release.set()
            endings = [client.until()[-1][1] for _ in range(2)]
        assert [(each["threadId"], each["success"]) for each in endings] == [("short", True), ("long", False)]
        assert served.process.wait(30) == 0
    assert (own_site.project / "service").read_text() == "cancelled"
    with Hive(home=own_site.home) as hive:
        runs = hive.sql("select prompt, status, cost > 0 from runs order by 1").to_numpy().tolist()
    assert runs == [["long", "stopped", True], ["short", "done", True]]


def test_hive_config_json_gives_the_token_the_provider_and_plugin_settings(own_site):
    document = {
        "auth": {"enabled": False, "apiKey": "${SHOP_API_KEY}"},
        "provider": {"id": "custom", "model": "from-file", "apiKey": "dummy-model-key", "baseUrl": own_site.model.url},
        "plugins": {"sample": {"apps": [{"appSecret": "s-${UNSET}${SHOP_API_KEY}"}]}},
    }
    (own_site.home / "hive.config.json").write_text(json.dumps(document))
    own_site.model.script("Hi.")
    own_site.env["CORS_ORIGINS"] = "https://app.example"
    with Served("serve", "--allow-host", "hive.example", token=None, **own_site.options) as served:
        assert served.chat("hi").status_code == 401
        served.use_token(own_site.env["SHOP_API_KEY"])
        served.http.headers.update({"origin": "https://app.example", "host": "hive.example", "x-signature": "right"})
        assert served.chat("hi").headers["access-control-allow-origin"] == "https://app.example"
        given = served.http.post("/webhook/sample/shop").json()["config"]
        with served.socket("admin") as admin:
            assert "dummy" not in json.dumps(admin.result("config.get"))
    assert given == {"apps": [{"appSecret": f"s-{served.token}"}]}
    request = own_site.model.last
    assert (request.body["model"], request.headers["authorization"]) == ("from-file", "Bearer dummy-model-key")


def test_the_sdks_sample_configuration_is_read(shared, tmp_path, monkeypatch):
    (home := tmp_path / "hive-home").mkdir()
    shutil.copy(shared / "formats" / "hive.config.json", home)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy-deepseek-key")
    with Hive() as hive:
        config.apply(hive, config.read(hive), keep_model=False)
        assert (hive.model, hive.base_url) == ("deepseek:deepseek-chat", "http://127.0.0.1:8090/v1")
        assert hive.addon_settings["schedule"]["heartbeat"]["intervalMs"] == 600_000
        assert hive.addon_settings["feishu"]["apps"][0]["appSecret"] == ""


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("{", "Fix "), ('{"server": []}', "server must be"), ('{"server": {"port": "x"}}', "a whole number")],
)
def test_a_faulty_configuration_gets_one_line(tmp_path, capsys, content, complaint):
    (home := tmp_path / "hive-home").mkdir()
    (home / "hive.config.json").write_text(content)
    assert main(["serve", "--port", "0"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert complaint in line


def test_a_taken_port_and_a_missing_extra_get_one_line_each(capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--port", str(taken.getsockname()[1])]) == 1
    assert "another --port" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["serve"]) == 1
    assert "hive-nb[server]" in capsys.readouterr().err
