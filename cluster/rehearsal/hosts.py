"""Test hosts: machines made of namespaces, on a private network with no route out."""

import itertools
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.faults.processes import PATIENCE, Process, wait_until

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]
HOME = "/run/home"
VENV = f"{HOME}/.mimo/venv"
NAMES = [
    "laptop",
    "store",
    "head",
    "worker1",
    "worker2",
    "alone",
    "cloud",
    "login",
    "node1",
    "node2",
    "colleague",
]
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(NAMES, start=1)}
ENVIRONMENT = {
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "OMP_NUM_THREADS": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_worker_niceness": "0",  # At Ray's 15, other work on the machine would starve the tasks.
    "PIP_CONFIG_FILE": os.devnull,
    "PIP_NO_INDEX": "1",
    "PIP_FIND_LINKS": "/run/tools/wheels",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    # Where these are set, the machine's BLAS is wrong without them.
    **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
}
# Whatever becomes of pytest, its hosts die with it.
UNSHARE = ["setpriv", "--pdeathsig", "KILL", "unshare", "--net"]


class Switch:
    """A bridge in a namespace of its own: the machine's real network is never touched."""

    def __init__(self):
        script = "ip link add bridge0 up type bridge && echo booted && exec sleep infinity"
        self._process = _boot([*UNSHARE, "sh", "-c", script])
        self._ports = itertools.count()

    def plug(self, pid):
        """Give the network namespace of `pid` an eth0, and return the port it is plugged into."""
        port = f"port{next(self._ports)}"
        self.ip(f"link add {port} type veth peer name eth0 netns {pid}")
        self.ip(f"link set {port} master bridge0 up")
        return port

    def ip(self, arguments):
        enter = ["nsenter", "--net", f"--target={self._process.pid}"]
        subprocess.run([*enter, "ip", *arguments.split()], check=True)

    def close(self):
        self._process.kill()
        self._process.wait()


class Host:
    """A machine whose image holds mimo's dependencies, but not mimo.

    Args:
        switch: Its network. With None it has only loopback.
        home: A home folder to share with other hosts. By default it has its own.
    """

    def __init__(self, name, folder, switch=None, *, home=None, environment=None):
        self.name, self.address, self._switch = name, ADDRESSES[name], switch
        self.disk = folder / name
        self.home = home or self.disk / "home"
        self.environment = ENVIRONMENT | (environment or {})
        self._commands = itertools.count()
        (self.disk / "tmp").mkdir(parents=True)
        (self.disk / "tmp").chmod(0o1777)
        self._write_system_files()
        if home is None:
            self._write_image()
        self.boot()

    def boot(self):
        isolate = [*UNSHARE, "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"]
        folders = [self.disk, self.home, REPOSITORY, sysconfig.get_path("purelib")]
        self._process = _boot([*isolate, "bash", HERE / "boot-host.sh", self.name, *folders])
        children = subprocess.check_output(["pgrep", "--parent", str(self._process.pid)])
        self._init = int(children)
        if self._switch:
            self._port, self.is_plugged = self._switch.plug(self._init), True
            # A fixed MAC address, or the others would not find this host again after a reboot.
            mac = f"02:00:00:00:00:{NAMES.index(self.name) + 1:02x}"
            self.run(
                f"ip link set eth0 address {mac} up; ip address add {self.address}/24 dev eth0"
            )

    def unplug(self):
        """Drop this host's packets in silence. It keeps running."""
        self._switch.ip(f"link set {self._port} nomaster")
        self.is_plugged = False

    def kill(self):
        """End every process of this host at once. Its disk remains."""
        if self._process.poll() is None:
            os.kill(self._init, 9)
            self._process.wait(PATIENCE)
        self.is_plugged = False

    def start(self, command):
        """Start a shell command in the home folder. Its output is kept on the host's disk."""
        path = f"{VENV}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        enter = ["nsenter", "--net", "--uts", "--ipc", "--pid", "--mount", f"--target={self._init}"]
        return Process(
            [*enter, "bash", "--norc", "-ec", f"cd; {command}"],
            log=self.disk / f"command-{next(self._commands)}",
            env=self.environment | {"PATH": path},
        )

    def run(self, command, expect=0):
        return self.start(command).finish(expect)

    def hold_tasks(self):
        """Make this host's tasks of `Dice` wait until `release_tasks`."""
        shutil.rmtree(self.home / "traps", ignore_errors=True)
        (self.home / "traps").mkdir()
        (self.home / "traps/hold").touch()

    def wait_for_tasks(self, driver, count=1):
        held = (self.home / "traps").glob
        wait_until(lambda: len(list(held("held-*"))) >= count, f"tasks on {self.name}", driver)

    def release_tasks(self):
        (self.home / "traps/hold").unlink(missing_ok=True)

    def check_out(self):
        """Make the home folder a clone of the project, installed in place."""
        for folder in ["mimo", "jobs", "cluster"]:
            shutil.copytree(REPOSITORY / folder, self.home / folder)
        for file in ["pyproject.toml", "constraints.txt", "README.md"]:
            shutil.copy(REPOSITORY / file, self.home)
        shutil.copy(REPOSITORY / "tests/faults/dice.py", self.home / "jobs")
        (self._site / "clone.pth").write_text(HOME)
        self._write_launcher("mimo", "mimo.cli.main")

    @property
    def _site(self):
        version = f"python{sys.version_info.major}.{sys.version_info.minor}"
        return self.home / ".mimo/venv/lib" / version / "site-packages"

    def _write_system_files(self):
        known = "".join(f"{address} {name}\n" for name, address in ADDRESSES.items())
        files = {
            "hosts": "127.0.0.1 localhost\n"
            + (known if self._switch else f"127.0.0.1 {self.name}\n"),
            "resolv.conf": "nameserver 127.0.0.1\n",
            "passwd": f"root:x:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n",
            "shadow": "root:*:::::::\n",
        }
        for name, text in files.items():
            (self.disk / name).write_text(text)

    def _write_image(self):
        venv.create(self.home / ".mimo/venv", symlinks=True)
        activate = self.home / ".mimo/venv/bin/activate"
        activate.write_text(activate.read_text().replace(str(self.home), HOME))
        (self._site / "dependencies.pth").write_text("/run/packages")
        if self._switch:
            shutil.copy(HERE / "sitecustomize.py", self._site)
        self._write_launcher("pip", "pip._internal.cli.main")
        self._write_launcher("ray", "ray.scripts.scripts")

    def _write_launcher(self, name, module):
        launcher = self.home / ".mimo/venv/bin" / name
        launcher.write_text(f"#!{VENV}/bin/python\nfrom {module} import main\nexit(main())\n")
        launcher.chmod(0o755)


def _boot(command):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(command, cwd="/", text=True, **pipes)
    said = []
    with process.stdout:
        for line in process.stdout:
            if line == "booted\n":
                return process
            said.append(line)
    raise RuntimeError(f"{command} failed: {''.join(said)}")
