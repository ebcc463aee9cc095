"""A pane's first program. It reads its command and environment from a pipe, so that tmux never sees them.

It is run as a script and imports nothing of ours: the pane's environment may be an old one of the tmux server's.
"""

import json
import os
import signal
import sys
from pathlib import Path

_THE_PANES_OWN = ("TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE", "LINES", "COLUMNS")

if __name__ == "__main__":
    argv, folder, given = json.loads(Path(sys.argv[1]).read_bytes())
    environment = {name: value for name, value in given.items() if name not in _THE_PANES_OWN}
    environment |= {name: os.environ[name] for name in _THE_PANES_OWN if name in os.environ}
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    try:
        os.chdir(folder)
        os.execvpe(argv[0], argv, environment | {"PWD": folder})
    except OSError as error:
        sys.exit(f"hive-nb: Cannot start {argv[0]}: {error.strerror}.")
