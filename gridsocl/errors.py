"""The errors a user can mend. The command line prints them without a traceback."""


class GridsoclError(Exception):
    """Base of every error that gridsocl raises on purpose."""


class InputError(GridsoclError, ValueError):
    """The trials, the model or a file cannot be used as given."""


class NoChanceError(InputError):
    """The learner could not have made the choices, at any value of its parameters."""


class LimitError(GridsoclError, RuntimeError):
    """The tolerance is out of reach within the limits of time and memory."""
