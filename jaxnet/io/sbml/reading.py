"""Models from SBML files."""

from pathlib import Path

from jaxnet.core.errors import InputError, MissingExtraError
from jaxnet.io.files import PathLike
from jaxnet.kinetics.network import ReactionNetwork

try:
    from jaxnet.io.sbml.document import load
    from jaxnet.io.sbml.translation import translate
except ModuleNotFoundError as error:
    raise MissingExtraError("sbml") from error


def read_sbml(path: PathLike) -> ReactionNetwork:
    """Read the model in an SBML file of Level 2 or 3.

    Its species are the SBML ids, its states are concentrations, and `initial` is the file's start.
    What cannot be simulated, such as an event or a delay, raises `InputError`.
    See docs/reference/sbml.md.
    """
    try:
        document = load(Path(path))
        return translate(document.getModel())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}.") from None
