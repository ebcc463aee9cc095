import json
from pathlib import Path


def issue(id, **fields):
    return {"id": id, "title": f"Task {id}", "status": "open", "priority": 2, **fields}


def link(target, type="blocks", **fields):
    return {"depends_on_id": target, "type": type, **fields}


def write(issues, name="issues.jsonl"):
    Path(name).write_text("".join(f"{json.dumps(each)}\n" for each in issues))
    return Path(name)
