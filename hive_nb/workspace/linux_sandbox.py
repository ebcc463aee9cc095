"""Confines the calling process, and all that it starts, with Landlock, seccomp and a mount namespace.

Landlock can only allow, so a hidden file is either covered by a mount or, where the system gives no
mount namespace, left out by allowing its siblings one by one.

It also runs as a script, `linux_sandbox.py POLICY COMMAND...`, so it imports only the standard library.
"""

# pathlib is slow to import, and slower still over 50,000 files.
# ruff: noqa: PTH109, PTH110, PTH112, PTH113, PTH120, PTH123
from __future__ import annotations

import ctypes
import errno
import json
import os
import re
import signal
import struct
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypedDict


class Policy(TypedDict):
    installed: list[str]
    """Readable as they are."""
    searched: list[str]
    """Readable, less whatever in them has a `secret_name`."""
    imported: list[str]
    """Other folders on the import path: only the modules and packages in them are readable."""
    hidden: list[str]
    secret_name: str
    scratch: str
    project: str | None
    """Writable, if given."""
    protect_configuration: bool
    mounts: bool
    """A mount namespace is to be had."""


_MOST_ENTRIES = 1_000_000
INSTALLED_FOLDERS = frozenset({"site-packages", "node_modules", "__pycache__"})

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column in the tables below, and the number by which seccomp knows the architecture."""
_ALWAYS_DENIED = {
    "socket": (41, 198), "io_uring_setup": (425, 425), "ptrace": (101, 117), "unshare": (272, 97),
    "setns": (308, 268), "open_tree": (428, 428), "open_tree_attr": (467, 467), "fsopen": (430, 430),
    "fspick": (433, 433), "mount_setattr": (442, 442), "add_key": (248, 217), "request_key": (249, 218),
    "keyctl": (250, 219), "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "msgget": (68, 186),
    "semget": (64, 190),
}  # fmt: skip
_METADATA = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
}  # fmt: skip
_SIGNALS = {
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "pidfd_send_signal": (424, 424),
}  # fmt: skip
_OTHERS = {
    "socketpair": (53, 199), "setpgid": (109, 154), "setsid": (112, 157), "truncate": (76, 45),
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437), "prlimit": (302, 261),
}  # fmt: skip


def landlock_abi() -> int:
    """0 if this system cannot confine."""
    if os.uname().machine not in _MACHINES or sys.maxsize < 2**32:
        return 0
    try:
        libc("prctl", 21, 0, 0, 0, 0)  # PR_GET_SECCOMP
        return libc("syscall", 444, None, 0, 1)
    except OSError:
        return 0


def confine(policy: Policy, *, one_group: bool = False) -> None:
    """The caller must have one thread. With `one_group`, nothing it starts can leave its process group."""
    abi = landlock_abi()
    searched = [*policy["searched"], *_importable(policy["imported"])]
    secrets, configuration = survey(searched, policy["secret_name"], {*policy["installed"], *policy["hidden"]})
    readable = [*policy["installed"], *(path for path in searched if path not in policy["hidden"])]
    wanted = {*readable, policy["scratch"]}
    # An interpreter in ~/.pyenv stays readable though the rest of that folder is hidden.
    hidden = set(_around([*policy["hidden"], *secrets], wanted))
    hidden = {path for path in hidden if not is_within(os.path.dirname(path), hidden)}
    everything = (1 << {1: 13, 2: 14}.get(abi, 15)) - 1
    own = everything & ~_MAKE_DEVICES
    grants = {policy["scratch"]: own, "/dev/null": own, "/dev/zero": own}
    if policy["mounts"]:
        _mount(policy, hidden, configuration if policy["protect_configuration"] else [])
        grants = dict.fromkeys(readable, _READ) | grants | {"/dev/shm": own}
    else:
        grants = dict.fromkeys(readable, _READ_DIR) | dict.fromkeys(_around(readable, hidden), _READ) | grants
    grants = dict.fromkeys(policy["imported"], _READ_DIR) | grants
    if project := policy["project"]:
        grants[project] = grants.get(project, 0) | own & ~_READ
    libc("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
    _drop_capabilities()
    _landlock(abi, everything, grants)
    _seccomp(abi, read_only_mounts=policy["mounts"], one_group=one_group)


def survey(roots: Iterable[str], secret_name: str, skipped: Collection[str]) -> tuple[list[str], list[str]]:
    """What must be hidden below these folders, and what in them is configuration."""
    is_secret = re.compile(secret_name, re.IGNORECASE).fullmatch
    secrets: list[str] = []
    configuration: list[str] = []
    queue = deque((root, False) for root in roots)
    passed = {*skipped, *(root for root, _ in queue), "/dev"}
    count = 0
    while queue and count < _MOST_ENTRIES:
        folder, in_configuration = queue.popleft()
        for entry in _entries(folder):
            count += 1
            name = entry.name
            is_configuration = name[0] == "." or name == "hive.toml"
            if is_configuration and not in_configuration:
                configuration.append(entry.path)
            if is_secret(name):
                secrets.append(os.path.realpath(entry.path))
            elif entry.is_dir(follow_symlinks=False) and name not in INSTALLED_FOLDERS and entry.path not in passed:
                queue.append((entry.path, in_configuration or is_configuration))
    return secrets + [unsearched for unsearched, _ in queue], configuration


def is_within(path: str, folders: Collection[str]) -> bool:
    return path in folders or any(parent in folders for parent in _parents(path))


def libc(function: str, *arguments: Any) -> int:
    passed = [ctypes.c_long(item) if isinstance(item, int) else item for item in arguments]
    result: int = getattr(_LIBC, function)(*passed)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


_LIBC = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None


def _parents(path: str) -> Iterator[str]:
    while path != (path := os.path.dirname(path)):
        yield path


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _importable(folders: Iterable[str]) -> Iterator[str]:
    for folder in folders:
        if os.path.isfile(folder):
            yield folder
        for entry in _entries(folder):
            if entry.name.endswith((".py", ".so", "-info")) or os.path.exists(f"{entry.path}/__init__.py"):
                yield os.path.realpath(entry.path)


def _around(paths: Iterable[str], holes: Collection[str]) -> Iterator[str]:
    """The fewest paths that cover all of `paths` but the holes."""
    split = {parent for hole in holes for parent in _parents(hole)}
    pending = list(paths)
    while pending:
        path = pending.pop()
        if path in holes:
            continue
        if path in split:
            pending += [entry.path for entry in _entries(path) if not entry.is_symlink()]
        else:
            yield path


def enter_mount_namespace() -> None:
    """Afterwards no mount made here is seen outside."""
    user, group = os.geteuid(), os.getegid()
    try:
        libc("unshare", _NEW_MOUNTS)
    except OSError:
        libc("unshare", _NEW_USERS | _NEW_MOUNTS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, content in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(content)
    libc("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)


def _set_read_only(path: str, read_only: bool) -> None:
    attributes = struct.pack("4Q", read_only, not read_only, 0, 0)
    recursive = 0x8000 if read_only else 0
    libc("syscall", 442, -100, os.fsencode(path), recursive, attributes, len(attributes))  # mount_setattr


def bind(source: str, target: str, *, read_only: bool) -> None:
    try:
        libc("mount", os.fsencode(source), os.fsencode(target), None, _BIND | _RECURSIVE, None)
        _set_read_only(target, read_only)
    except (FileNotFoundError, PermissionError):
        if os.path.exists(target):
            raise


def _mount(policy: Policy, hidden: Iterable[str], configuration: Iterable[str]) -> None:
    enter_mount_namespace()
    _set_read_only("/", True)
    if project := policy["project"]:
        bind(project, project, read_only=False)
        for path in configuration:
            bind(path, path, read_only=True)
    bind(policy["scratch"], policy["scratch"], read_only=False)
    # A device on a `nodev` mount cannot be opened even by root, so a hidden file is refused, not empty.
    no_devices = struct.pack("4Q", 4, 0, 0, 0)
    for path in hidden:
        if os.path.isdir(path):
            libc("mount", b"tmpfs", os.fsencode(path), b"tmpfs", 1, b"mode=000")
        elif os.path.exists(path):
            bind("/dev/null", path, read_only=True)
            libc("syscall", 442, -100, os.fsencode(path), 0, no_devices, len(no_devices))
    if not any(is_within(path, ["/dev/shm"]) for path in (policy["scratch"], *policy["searched"])):
        libc("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, None)  # multiprocessing's locks live there.
    os.chdir(os.getcwd())  # The working folder still pointed below the new mounts.


def _drop_capabilities() -> None:
    """Root keeps only its right to other users' files, which a container's project often is."""
    header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    libc("capget", header, sets)
    kept = struct.unpack("6I", sets.raw)[0] & 2 if os.geteuid() == 0 else 0
    libc("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _landlock(abi: int, handled: int, grants: dict[str, int]) -> None:
    scopes = 3 if abi >= 6 else 0  # No signals to other processes, and no abstract sockets.
    ruleset = libc("syscall", 444, struct.pack("3Q", handled, 0, scopes), 24, 0)
    for path, rights in grants.items():
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            continue
        if allowed := rights & handled & (-1 if os.path.isdir(path) else _FILE_RIGHTS):
            libc("syscall", 445, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    libc("syscall", 446, ruleset, 0)
    os.close(ruleset)


def _seccomp(abi: int, *, read_only_mounts: bool, one_group: bool) -> None:
    """Denies what Landlock does not cover at this ABI."""
    column, architecture = _MACHINES[os.uname().machine]
    numbers = _ALWAYS_DENIED | _METADATA | _SIGNALS | _OTHERS
    load, mask, if_equal, if_at_least, answer = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, deny, pretend = 0x7FFF0000, 0x50000 | errno.EPERM, 0x50000
    program = [
        *((load, 0, 0, 4), (if_equal, 1, 0, architecture), (answer, 0, 0, deny)),
        *((load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), (answer, 0, 0, deny)),
    ]

    def rule(name: str, *steps: tuple[int, int, int, int]) -> None:
        if (number := numbers[name][column]) is not None:
            program.extend([(if_equal, 0, len(steps), number), *steps])

    def by_argument(name: str, index: int, bits: int, value: int, equal: int, other: int) -> None:
        test = ((load, 0, 0, 16 + 8 * index), (mask, 0, 0, bits), (if_equal, 0, 1, value))
        rule(name, *test, (answer, 0, 0, equal), (answer, 0, 0, other))

    for name in (*_ALWAYS_DENIED, *(() if read_only_mounts else _METADATA)):
        rule(name, (answer, 0, 0, deny))
    by_argument("socketpair", 1, 0xF, 1, allow, deny)  # A datagram pair could send to any named socket.
    by_argument("prlimit", 0, 0xFFFFFFFF, 0, allow, deny)
    for name in ("setsid", "setpgid") if one_group else ():
        rule(name, (answer, 0, 0, pretend))
    for name in _SIGNALS if abi < 6 else ():
        by_argument(name, 0, 0xFFFFFFFF, os.getpid(), allow, deny)
    if abi < 3:
        rule("truncate", (answer, 0, 0, deny))
        rule("openat2", (answer, 0, 0, 0x50000 | errno.ENOSYS))
        for name, flags in (("open", 1), ("openat", 2)):
            by_argument(name, flags, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC, deny, allow)
    program.append((answer, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    libc("prctl", 22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)  # PR_SET_SECCOMP


if __name__ == "__main__":
    if len(sys.argv) == 1:  # Only asked whether there are mount namespaces.
        enter_mount_namespace()
        _set_read_only("/", True)
        libc("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, None)
        sys.exit()
    try:
        confine(json.loads(sys.argv[1]))
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(sys.argv[2], sys.argv[2:])
    except OSError as error:
        sys.exit(f"Could not run {sys.argv[2]} confined: {error}")
