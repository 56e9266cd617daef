"""The errors that users meet."""


class SpecError(ValueError):
    """The request is wrong, and nothing was computed for it. The command line exits with 2."""


class MissingModel(SpecError):
    """A model or gate is not there. An earlier step of a study file may be about to make it."""


class RunError(RuntimeError):
    """The request was sound, but running it failed. The command line exits with 1."""
