"""Keeping a library that commands do not need out of their start-up."""

import sys


class _WithoutPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def spare_pandas() -> None:
    """Save a quarter of a second on each command.

    pyarrow imports pandas when it builds its first array, only to ask whether the input is a
    Series. Told once that pandas is absent, it imports it only when a conversion needs it.
    """
    import pyarrow as pa

    finder = _WithoutPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
