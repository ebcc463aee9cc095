"""An addon that the served process finds installed."""

import asyncio
import time
from pathlib import Path


class Sample:
    manifest = {"id": "sample", "version": "1.2"}  # noqa: RUF012

    def initialize(self, host):
        def double(number: int) -> int:
            """Twice a number."""
            return 2 * number

        def dawdle() -> str:
            """Blocks until the file `go` exists."""
            Path("dawdling").touch()
            for _ in range(3000):
                if not Path("go").exists():
                    time.sleep(0.01)
            return "went"

        async def webhook(app_id, headers, body):
            if app_id == "broken":
                raise ValueError("an inner detail")
            if app_id == "channel":
                return 200, {"text": (await host.hive.adispatch(body.decode(), session="channel")).text}
            is_signed = headers.get("x-signature") == "right"
            return (200, {"app": app_id, "size": len(body), "config": dict(host.config)}) if is_signed else (401, {})

        async def service():
            Path("service").write_text("started")
            try:
                await asyncio.Event().wait()
            finally:
                Path("service").write_text("cancelled")

        def guard(event):
            if "forbidden" in str(event.arguments):
                raise PermissionError("the guard says no")

        host.add_tool(double, read_only=True)
        host.add_tool(dawdle, read_only=True)
        host.extend("webhook:sample", webhook)
        host.extend("service", service)
        host.on("tool:before", guard)
