"""One company's calendar, rule and model gateway."""

import datetime


def fiscal_quarter(day: datetime.date) -> str:
    """Acme's fiscal quarter of a day. Its year starts in February."""
    return f"FY{day.year - (day.month == 1)} Q{(day.month - 2) % 12 // 3 + 1}"


def no_payroll(event):
    if "payroll" in str(event.arguments).lower():
        return {"proceed": False, "error": "Payroll data is off limits."}
    return None


class Acme:
    def __init__(self):
        self.manifest = {"id": "acme", "version": "1.0"}

    def initialize(self, host):
        host.add_tool(fiscal_quarter, read_only=True, repeatable=True)
        host.on("tool:before", no_payroll)
        host.add_provider("acme", base_url=host.config.get("gateway", "http://127.0.0.1:8000/v1"), strong="large")
