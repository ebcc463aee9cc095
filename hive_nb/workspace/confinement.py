"""What model-written code and commands may touch, and how each system enforces it."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hive_nb.workspace import linux_sandbox
from hive_nb.workspace.linux_sandbox import Policy

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration

# Plain POSIX syntax, because macOS's sandbox reads it too. It matches the name of a file or of a folder.
_SECRET_NAME = (
    r"(\.env([._-][^/]*|rc)?|[^/]*\.(env|pem|key|p12|pfx|ppk|jks|keystore|kdbx)|id_(rsa|dsa|ecdsa|ed25519)[^/.]*"
    r"|[._]netrc|\.(pgpass|pypirc|npmrc|git-credentials|htpasswd|my\.cnf|ssh|aws|azure|gnupg|kube)"
    r"|\.?(credentials|secrets)\.(json|toml|yaml|yml)|(client_secret|service[-_]account)[^/]*\.json|kaggle\.json"
    r"|\.beehive\.conf)"
)
_SYSTEM = (
    *(
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/lib32",
        "/lib64",
        "/etc",
        "/opt/homebrew",
        "/nix/store",
        "/proc",
        "/sys",
    ),
    *("/var/cache/fontconfig", "/dev/urandom", "/dev/random", "/System", "/Library", "/private/var/db"),
)
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")
_PASSED_ON = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|(DY)?LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX|(PROJ|GDAL)_(DATA|LIB)"
    r"|\w+_(NUM|MAX)_THREADS|SYSTEMROOT|WINDIR|COMSPEC|PATHEXT"
)
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_LAUNCHER = (sys.executable, "-I", "-S", linux_sandbox.__file__)


@cache
def available() -> str | None:
    """The name of the confinement that this system gives, if any."""
    if sys.platform == "linux" and (abi := linux_sandbox.landlock_abi()):
        return f"Landlock (ABI {abi}) and seccomp"
    if sys.platform == "darwin" and os.access(_SANDBOX_EXEC, os.X_OK):
        return "the macOS sandbox"
    return None


@cache
def protects_configuration() -> bool:
    """Whether a writable command is kept from changing the project's dot-files and `hive.toml`.

    On Linux this takes a mount namespace, and covers those that exist when the command starts: compare
    the project before and after for new ones. The first call starts a process, for about 20 ms.
    """
    if not available():
        return False
    return sys.platform != "linux" or subprocess.run(_LAUNCHER, env={}, capture_output=True).returncode == 0


def is_secret_file(path: Path) -> bool:
    """Whether this is a `.env` or key file, or lies in a folder of keys such as `.ssh`."""
    return any(re.fullmatch(_SECRET_NAME, part, re.IGNORECASE) for part in path.parts)


def clean_environment(scratch: Path) -> dict[str, str]:
    """An environment with no keys, whose home and temporary folders are `scratch`."""
    return {
        **{name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)},
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP", "MPLCONFIGDIR"), str(scratch)),
        "MPLBACKEND": "agg",
        "NO_COLOR": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
    }


def confined_command(
    argv: list[str],
    *,
    configuration: Configuration,
    scratch: Path,
    writable: bool,
    configuration_writable: bool = False,
) -> list[str]:
    """An argv that runs the command confined, or the same one where there is no confinement.

    With `writable` it may write in the project folder; with `configuration_writable` too, to its dot-files,
    as `git commit` must. Only a person's approval should turn that on.
    """
    if not available():
        return list(argv)
    rules = policy(configuration, scratch)
    if writable:
        rules["project"] = str(configuration.project)
        rules["protect_configuration"] = not configuration_writable
    if sys.platform == "darwin":
        return [_SANDBOX_EXEC, "-p", _macos_profile(rules), *argv]
    return [*_LAUNCHER, json.dumps(rules), *argv]


def policy(configuration: Configuration, scratch: Path) -> Policy:
    """Read the system, the interpreter and the project, less their secrets; write only to `scratch`."""
    home = Path.home().resolve()
    programs = [Path(entry) for entry in os.get_exec_path() if Path(entry).is_absolute()]
    installed = _real(
        *_SYSTEM,
        *(sys.prefix, sys.base_prefix, Path(sys.executable).resolve().parent, Path(__file__).parents[1]),
        *(entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))),
        *(folder / part for folder in programs if folder.name == "bin" for part in (".", "../lib")),
        *(home / fonts for fonts in (".fonts", ".local/share/fonts", "Library/Fonts")),
    )
    imported = [path for path in _real(*filter(None, sys.path)) if not linux_sandbox.is_within(path, installed)]
    searched = _real(configuration.project, configuration.cwd)
    hidden = [
        *_SYSTEM_SECRETS,
        *(configuration.home, configuration.db, f"{configuration.db}.wal"),
        *_jupyter_runtime(home),
    ]
    if linux_sandbox.is_within(str(home), searched):
        hidden += [*home.glob(".*"), home / "Library"]
    if b"api_key" in configuration.trusted_files.get("hive.toml", b""):
        hidden.append(configuration.project / "hive.toml")
    return Policy(
        installed=installed,
        searched=searched,
        imported=imported,
        hidden=_real(*hidden),
        secret_name=_SECRET_NAME,
        scratch=str(scratch.resolve()),
        project=None,
        protect_configuration=True,
        mounts=protects_configuration(),
    )


def _real(*paths: str | Path) -> list[str]:
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if os.access(path, os.F_OK)))


def _jupyter_runtime(home: Path) -> list[str | Path]:
    """Where connection files are: whoever reads one can run code in that kernel."""
    places: list[str | Path] = [home / ".local/share/jupyter/runtime", home / "Library/Jupyter/runtime"]
    if paths := sys.modules.get("jupyter_core.paths"):
        places.append(paths.jupyter_runtime_dir())
    if (kernel := sys.modules.get("ipykernel.kernelapp")) and kernel.IPKernelApp.initialized():
        places.append(kernel.IPKernelApp.instance().abs_connection_file)
    return [*places, os.environ.get("JUPYTER_RUNTIME_DIR", "")]


def _macos_profile(rules: Policy) -> str:
    """Of the rules that match, the last one wins."""

    def below(*paths: str) -> str:
        return " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in paths)

    def named(pattern: str, *folders: str) -> str:
        return f'(require-all (require-any {below(*folders)}) (regex #"/{pattern}(/|$)"))'

    readable = [*rules["searched"], *rules["imported"]]
    lines = [
        "(version 1) (deny default)",
        "(allow process-fork process-exec sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm)",
        "(allow signal process-info* (target same-sandbox))",
        f'(allow file-read* (literal "/") {below("/dev/fd", *rules["installed"], *readable)})',
    ]
    if project := rules["project"]:
        lines.append(f"(allow file-write* {below(project)})")
        if rules["protect_configuration"]:
            inside = re.escape(project.lstrip("/")).replace('"', ".")
            lines.append(f"(deny file-write* {named(inside + r'/(.*/)?([.][^/]*|hive[.]toml)', project)})")
    secrets = named(rules["secret_name"], *readable)
    return "\n".join(
        [
            *lines,
            f"(deny file-read* file-write* {below(*rules['hidden'])} {secrets})",
            f"(allow file-read* {below(*_real(sys.prefix, sys.base_prefix))})",
            f"(allow file-read* file-write* {below(rules['scratch'], '/dev/null', '/dev/zero')})",
        ]
    )
