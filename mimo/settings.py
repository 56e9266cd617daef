"""The notation for the settings of a detector or a channel model: `ep:iterations=5,damping=0.8`."""

from dataclasses import fields
from typing import Any

from mimo.errors import SpecError


def with_settings(kind: Any, listed: str, noun: str) -> Any:
    """Build a named dataclass whose fields are numbers or words, from the text after the colon."""
    own_first = sorted(fields(kind), key=lambda field: field.kw_only is True)
    defaults = {field.name: field.default for field in own_first}
    settings: dict[str, Any] = {}
    for item in filter(None, listed.split(",")):
        setting, _, value = (part.strip() for part in item.partition("="))
        if setting not in defaults:
            known = ", ".join(f"{key}={default}" for key, default in defaults.items())
            advice = f"Its settings are written {kind.name}:{known}." if known else "It has none."
            raise SpecError(f"{noun} '{kind.name}' has no setting '{setting}'. {advice}")
        if setting in settings:
            raise SpecError(f"'{kind.name}:{listed}' gives {setting} twice. Drop one.")
        if isinstance(defaults[setting], str):
            settings[setting] = value
            continue
        whole = isinstance(defaults[setting], int)
        try:
            number = float(value)
        except ValueError:
            number = None
        if number is None or (whole and not number.is_integer()):
            wanted = f"a {'whole ' * whole}number, such as {defaults[setting]}"
            raise SpecError(f"In '{kind.name}:{listed}', {setting} must be {wanted}.")
        settings[setting] = int(number) if whole else number
    return kind(**settings)
