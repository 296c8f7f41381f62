"""What every method returns."""

from collections.abc import Sequence

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxnet.core.dictionary import Dictionary
from jaxnet.core.errors import InputError, counted, require_single, shortlist
from jaxnet.core.names import places_of
from jaxnet.core.summary import of_species, summary
from jaxnet.estimators.preparation import Findings
from jaxnet.estimators.reasons import Choice
from jaxnet.kinetics.network import ReactionNetwork


class Fit(eqx.Module):
    """A reconstructed network. Link matrices are indexed [target, source].

    Attributes:
        method: The name of the method that made it.
        scores: A ranking of the links, free of units. NaN for a target that failed.
        links: The links called.
        status: A `Status` per target.
        dictionary: The candidate terms.
        findings: What `notes` puts into words.
        coefficients: In the data's units, and zero for a term that was not chosen. None where
            the method fits no equations.
        probabilities: None where the method has none.
        signs: 1 or -1 where the source raises or lowers the target's rate of change, on average
            over the data, and 0 where the fit does not say. None where the method has none.
        choice: What `reason` puts into words. None if the method was named.
    """

    method: str = eqx.field(static=True)
    scores: Float[Array, "target source"]
    links: Bool[Array, "target source"]
    status: Int[Array, "target"]
    dictionary: Dictionary
    findings: Findings
    coefficients: Float[Array, "target terms"] | None = None
    probabilities: Float[Array, "target source"] | None = None
    signs: Int[Array, "target source"] | None = None
    choice: Choice | None = None

    @property
    def species(self) -> tuple[str, ...]:
        """The names, in the order of the link matrices."""
        return self.dictionary.species

    @property
    def reason(self) -> str:
        """Which method made this fit, and why."""
        self.require_single()
        return f"{self.method}, as asked." if self.choice is None else str(self.choice)

    @property
    def notes(self) -> list[str]:
        """What the data could not tell."""
        self.require_single()
        notes, runs, species = self.findings.notes(self.species), self.findings.runs, self.species
        if runs < len(species) and self.probabilities is None:
            notes.append(
                f"Fewer runs ({runs}) than species ({len(species)}): different networks fit such "
                "data about equally well, and most of the links called can be false."
            )
        if self.coefficients is not None:
            silent = np.argwhere(np.asarray(self.links) & (np.asarray(self.signs) == 0))
            if links := [f"{species[source]} -> {species[target]}" for target, source in silent]:
                notes.append(f"Called, but given no term in the equations: {shortlist(links)}.")
        return notes

    @property
    def model(self) -> ReactionNetwork:
        """The fitted equations, ready for `simulate`."""
        if self.coefficients is None:
            raise InputError(f"{self.method} ranks links but fits no equations.")
        self.require_single()
        return ReactionNetwork.from_coefficients(self.dictionary, self.coefficients)

    def require_single(self) -> None:
        """Refuse a batch of fits, as `vmap` gives."""
        require_single(self.scores.ndim == 2, "fits")

    def equations(self, species: Sequence[str] | None = None, digits: int = 6) -> str:
        """The fitted equations as text: one line per species, or per species asked for."""
        model, inputs = self.model, self.findings.inputs
        places = places_of(self.species if species is None else species, self.species, "species")
        is_input = np.zeros(len(self.species), bool) if inputs is None else np.asarray(inputs)
        lines = [f"{self.species[place]} is an input" for place in places if is_input[place]]
        driven = [self.species[place] for place in places if not is_input[place]]
        return "\n".join(filter(None, [*lines, model.equations(driven, digits)]))

    def __repr__(self) -> str:
        title = of_species(f"Fit by {self.method}", self.species)

        def words() -> str:
            links, names = np.asarray(self.links), self.species
            pairs = np.argwhere(links & ~np.eye(len(names), dtype=bool))
            pairs = pairs[np.argsort(-np.asarray(self.scores)[*pairs.T], kind="stable")]
            best = shortlist([f"{names[source]} -> {names[target]}" for target, source in pairs])
            failed = np.count_nonzero(self.status)
            return (
                f"{title}{f', with a status other than OK for {failed:,}' if failed else ''}\n"
                f"{counted(links.trace(), 'self-link')}, and {counted(len(pairs), 'link')} "
                f"between species{best and ': '}{best}\n"
                f"See {'.equations(), ' * (self.coefficients is not None)}.notes and "
                "jaxnet.io.link_table."
            )

        return summary(title, self.links, 2, words)
