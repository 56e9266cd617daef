"""A real S3 server, SeaweedFS, on a test host of its own."""

import json
import shutil

from cluster.rehearsal.hosts import ADDRESSES, Host
from tests.faults.processes import wait_until

BUCKET = "s3://lab"
CREDENTIALS = {
    "AWS_ENDPOINT_URL": f"http://{ADDRESSES['store']}:8333",
    "AWS_ACCESS_KEY_ID": "rehearsal",
    "AWS_SECRET_ACCESS_KEY": "rehearsal-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
}
WEED = "/run/tools/seaweedfs/bin/weed"


class Store:
    def __init__(self, folder, switch):
        # SeaweedFS makes the key in its own environment an administrator's.
        administrator = CREDENTIALS | {"AWS_ACCESS_KEY_ID": "administrator"}
        self.host = Host("store", folder, switch, environment=administrator)
        key = {
            "accessKey": CREDENTIALS["AWS_ACCESS_KEY_ID"],
            "secretKey": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
        }
        user = {"name": "lab", "credentials": [key], "actions": ["Read", "Write", "List"]}
        (self.host.home / "users.json").write_text(json.dumps({"identities": [user]}))
        self.start()

    def start(self):
        """Serve what is on the disk, and return once an object can be written."""
        self._server = self.host.start(
            "echo $$ >/tmp/server.pid;"
            f"exec {WEED} server -dir=$HOME -ip={self.host.address} -master.telemetry=false"
            " -master.volumeSizeLimitMB=64 -volume.max=100 -volume.minFreeSpace=0"
            " -volume.preStopSeconds=0 -s3 -s3.config=users.json -s3.port.iceberg=0"
        )
        wait_until(lambda: self.host.run("ss -Hltn sport = 8333").stdout, "S3", self._server)
        probe = (
            "from pyarrow import fs;"
            f"s3, path = fs.FileSystem.from_uri('{BUCKET}?allow_bucket_creation=true');"
            "s3.create_dir(path); file = s3.open_output_stream(path + '/probe');"
            "file.write(b'ready'); file.close()"
        )
        wait_until(lambda: self.host.start(f'python -c "{probe}"').wait() == 0, "S3", self._server)

    def names(self, folder):
        """List a folder of the bucket, which may be missing or in use."""
        listing = (
            f"from pyarrow import fs; s3, path = fs.FileSystem.from_uri('{BUCKET}/{folder}');"
            "files = s3.get_file_info(fs.FileSelector(path, allow_not_found=True));"
            "print(*(file.base_name for file in files))"
        )
        return self.host.run(f'python -c "{listing}"').stdout.split()

    def fetch(self, name):
        """Copy a results folder out of the bucket, and return its path.

        No command may be running on it, because its claims would vanish during the copy.
        """
        target = self.host.disk / "tmp" / name
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        copy = f"from pyarrow import fs; fs.copy_files('{BUCKET}/{name}', '/tmp/{name}')"
        self.host.run(f'python -c "{copy}"')
        return target

    def crash(self):
        self.host.run("kill -KILL $(cat /tmp/server.pid)")
        self._server.wait()
