"""Reactions as a modeller writes them."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from jaxnet.core.errors import InputError, require
from jaxnet.core.terms import Term

_ARROW = re.compile(r"<->|->")
_PARTICIPANT = re.compile(r"(?:(\d+)(?:\s+|\s*\*\s*))?([^\s+*<>=]+)")


class Reaction(NamedTuple):
    """A one-way reaction, which runs at `rate * term` and alters the species by `change`."""

    change: Mapping[str, float]
    rate: Any
    term: Term


def mass_action(scheme: str, forward: Any, backward: Any = None) -> list[Reaction]:
    """A mass-action reaction, and its reverse if `backward` is given.

    Write `mass_action("A + B -> C", k)`, or `mass_action("2 A <-> B", k_on, k_off)`.

    An empty side is an inflow or a sink: `"-> A"`, `"A ->"`.
    """
    reactants, products = _parse(scheme, reversible=backward is not None)
    ways = [(reactants, products, forward), (products, reactants, backward)]
    return [
        Reaction(_change(used, made), rate, Term.product(*used))
        for used, made, rate in (ways[:1] if backward is None else ways)
    ]


def michaelis_menten(scheme: str, vmax: Any, km: Any, enzyme: str | None = None) -> list[Reaction]:
    """A Michaelis-Menten reaction such as `"S -> P"`, which runs at vmax * S/(km + S).

    With an `enzyme`, vmax is per unit of it (kcat).
    """
    reactants, products = _parse(scheme, reversible=False)
    require(len(reactants) == 1, f"Michaelis-Menten takes one substrate, unlike {scheme!r}.")
    catalyst = Term() if enzyme is None else Term.product(enzyme)
    term = catalyst * Term.saturation(reactants[0], km)
    return [Reaction(_change(reactants, products), vmax, term)]


def hill(
    scheme: str, vmax: Any, regulator: str, half: Any, n: float, *, represses: bool = False
) -> list[Reaction]:
    """A mass-action step whose rate a regulator switches on, or off if it `represses`.

    `hill("-> mRNA", v, "TF", K, n)` runs at v * TF^n/(K^n + TF^n). If the regulator is itself a
    reactant, the Hill function replaces its mass-action factor.
    """
    reactants, products = _parse(scheme, reversible=False)
    others = [name for name in reactants if represses or name != regulator]
    term = Term.product(*others) * Term.saturation(regulator, half, n, represses)
    return [Reaction(_change(reactants, products), vmax, term)]


def _parse(scheme: str, reversible: bool) -> tuple[list[str], list[str]]:
    arrows = _ARROW.findall(scheme)
    require(len(arrows) == 1, f"The reaction {scheme!r} needs exactly one arrow, -> or <->.")
    require(
        (arrows[0] == "<->") == reversible,
        f"In {scheme!r}, use <-> for mass action with a backward rate, and -> otherwise.",
    )
    left, right = (_side(side, scheme) for side in _ARROW.split(scheme))
    require(left or right, f"The reaction {scheme!r} names no species.")
    return left, right


def _side(side: str, scheme: str) -> list[str]:
    names: list[str] = []
    for part in side.split("+") if side.strip() not in ("", "0") else []:
        match = _PARTICIPANT.fullmatch(part := part.strip())
        if match is None:
            raise InputError(f"Cannot read {part!r} in {scheme!r}. Write it like '2 A + B -> C'.")
        require(
            not match[2][0].isdigit(),
            f"{part!r} in {scheme!r} is ambiguous. Put a space after a count ('2 A'), and start "
            "a name with a letter.",
        )
        names += [match[2]] * int(match[1] or 1)
    return names


def _change(reactants: list[str], products: list[str]) -> dict[str, float]:
    used, made = Counter(reactants), Counter(products)
    return {name: made[name] - used[name] for name in (*used, *made)}
