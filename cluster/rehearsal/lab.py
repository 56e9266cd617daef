"""A laptop, a head and two workers, launched by `ray up` from the shipped cluster/lab.yaml."""

import json
import shlex
import subprocess

from cluster.rehearsal.hosts import Host
from cluster.rehearsal.store import BUCKET, CREDENTIALS
from tests.faults.processes import wait_until

CONFIG = "cluster/lab.yaml"


class Lab:
    def __init__(self, folder, switch, laptop):
        self.laptop = laptop
        laptop.run("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/mimo-lab")
        self.head = self._node("head", folder, switch, cpus=0)
        self.workers = [self._node(name, folder, switch, cpus=1) for name in ["worker1", "worker2"]]
        self._fill_in_config()

    def ray(self, command, arguments=""):
        """Start one of the cluster launcher's commands on the laptop."""
        return self.laptop.start(f"ray {command} {CONFIG} {arguments}")

    def submit(self, arguments, script="jobs/run.py"):
        return self.ray("submit", f"{script} -- {arguments}")

    def restore(self, worker):
        """Reboot a worker that is off or cut off. The head's autoscaler starts Ray on it."""
        if not worker.is_plugged:
            worker.kill()
            worker.boot()
            self._serve_ssh(worker)

    def wait_for(self, worker):
        """Neither `ray up` nor a reboot waits for a worker to join."""
        agent = "pgrep -f '[r]ay::RuntimeEnvAgent'"
        wait_until(lambda: worker.start(agent).wait() == 0, f"Ray on {worker.name}", pause=1)

    def close(self):
        for host in [self.head, *self.workers]:
            host.kill()

    def _node(self, name, folder, switch, cpus):
        environment = {
            "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cpus}),
            # A silent machine is given up after 25 s, rather than 65.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "4000",
        }
        host = Host(name, folder, switch, environment=environment)
        ssh = host.home / ".ssh"
        ssh.mkdir()
        (ssh / "authorized_keys").write_text((self.laptop.home / ".ssh/mimo-lab.pub").read_text())
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", ssh / "host"], check=True)
        exports = [
            f"export {key}={shlex.quote(value)}\n" for key, value in host.environment.items()
        ]
        (host.home / ".bashrc").write_text("".join(exports))
        self._serve_ssh(host)
        return host

    def _serve_ssh(self, host):
        settings = "HostKey=$HOME/.ssh/host PasswordAuthentication=no StrictModes=no PidFile=none"
        options = " ".join(f"-o {setting}" for setting in settings.split())
        host.start(f"/usr/sbin/sshd -D -e -f /dev/null {options}")
        wait_until(lambda: host.run("ss -Hltn sport = 22").stdout, f"sshd on {host.name}")
        # `ray up` would retry a refused login for a quarter of an hour.
        login = "ssh -i .ssh/mimo-lab -o BatchMode=yes -o StrictHostKeyChecking=no"
        self.laptop.run(f"{login} {host.address} true")

    def _fill_in_config(self):
        """Change only what the file tells its user to change."""
        path = self.laptop.home / CONFIG
        settings = CREDENTIALS | {"MIMO_OUT": f"{BUCKET}/results"}
        setup = "- bash ~/.mimo/setup-node.sh"
        text = path.read_text()
        for blank, value in {
            "FILL-IN-HEAD-ADDRESS": self.head.address,
            "FILL-IN-WORKER-ADDRESSES": ", ".join(worker.address for worker in self.workers),
            "FILL-IN-USER": "root",
            setup: " ".join([setup, *(f"{name}={value}" for name, value in settings.items())]),
        }.items():
            text = text.replace(blank, value)
        path.write_text(text)
