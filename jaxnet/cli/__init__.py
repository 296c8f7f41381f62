"""The command line. JAX loads only once a command needs it, so that --help is instant."""

import sys

from jaxnet.cli.commands import app
from jaxnet.cli.display import complain
from jaxnet.core.errors import JaxnetError


def main() -> None:
    try:
        app()
    except (JaxnetError, OSError) as error:
        complain(str(error))
        sys.exit(1)
    except MemoryError:
        complain("Out of memory. Use fewer runs, samples or species.")
        sys.exit(1)
