"""Results go to standard output; progress, notes and errors to standard error."""

from functools import partial

from rich.console import Console

# Without markup, a species called [Ca] prints as itself.
_verbatim = partial(Console, markup=False, highlight=False, emoji=False, soft_wrap=True)

messages = _verbatim(stderr=True)
inform = messages.print
say = _verbatim().print
