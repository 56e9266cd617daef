"""A Ray of our own that talks to nothing but this machine's loopback."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

# Ray's sockets have paths of at most 107 bytes, for which TMPDIR may be too deep.
SHORT_FOLDER = "/tmp"

_LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Workers started ahead would lack the real HOME, so Ray would never use them.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables for a while."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def private_ray(cpus: int) -> Iterator[None]:
    """Run Ray on loopback, with a token of its own, and leave nothing behind.

    By default Ray listens on every interface, and its head asks cloud metadata addresses where
    it runs unless `~/ray_bootstrap_config.yaml` exists. So Ray's own processes get a scratch home
    that holds that file, while the driver and the workers keep the real one.
    """
    with ExitStack() as stack:
        parent = SHORT_FOLDER if os.access(SHORT_FOLDER, os.W_OK) else None
        scratch = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="mimo-", dir=parent, ignore_cleanup_errors=True)
        )
        Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
        token = Path(scratch, "token")
        token.write_text(secrets.token_hex(32))
        settings = stack.enter_context(ExitStack())
        settings.enter_context(environment(**_LOOPBACK_ONLY, RAY_AUTH_TOKEN_PATH=str(token)))

        import ray

        from mimo.batch.ray.internals import TEMP_DIR_OPTION, reread_settings

        reread_settings()
        stack.callback(reread_settings)
        stack.callback(settings.close)
        stack.callback(ray.shutdown)
        home = str(Path.home())
        with environment(HOME=scratch):
            ray.init(
                address="local",
                num_cpus=cpus,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                runtime_env={"env_vars": {"HOME": home}},
                **{TEMP_DIR_OPTION: scratch},
            )
        yield
