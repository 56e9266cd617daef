from tests.learning.conftest import _no_gpu, _one_thread, interrupt  # noqa: F401
