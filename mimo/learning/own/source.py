"""What a model remembers of a user's network: where its class is, but none of its code."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from mimo.detection.plugins.plugin import Plugin


@dataclass(frozen=True)
class Source:
    """A class in a user's file or module.

    Attributes:
        attribute: The class's name there.
        code_hash: Of the code of that module, and of the user's modules that it imports.
        places: The file or module as it was typed, and a file's absolute path.
        plugin: The code, once it has been found. It goes to workers, but not into a file.
    """

    attribute: str
    code_hash: str
    places: tuple[str, ...] = field(compare=False)
    plugin: Plugin | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{PurePath(self.places[0]).name}:{self.attribute}"

    @property
    def code(self) -> Plugin:
        if self.plugin is None:
            raise RuntimeError(f"The code of {self} was not looked for. Use mimo.load_model.")
        return self.plugin

    def to_json(self) -> dict[str, Any]:
        return {"attribute": self.attribute, "code_hash": self.code_hash, "places": self.places}

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "Source":
        first, *others = map(str, plain["places"])
        return cls(str(plain["attribute"]), str(plain["code_hash"]), (first, *others))
