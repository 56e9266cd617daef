"""What a gate sees of a vote: table I, "Feature extraction", of the paper."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mimo.microsim.recipe import Kind

MEASURES = ("noise", "ber", "zero_snr_db")


@dataclass(frozen=True)
class Features:
    """Voted competitions, a row each. Axes of length 2 run over (first, second).

    Attributes:
        codes: For the paper's gate, the generators' entries. The symmetric gate gets distance
            spectra instead, since by the entries it would learn its training codes by heart.
            Shape (rows, 2, values).
        channel: Shape (rows, rx x tx).
        measured: Each code's `MEASURES`, as in `Votes`, shape (rows, 2, 3).
        first_wins: The vote, shape (rows,).
    """

    codes: NDArray[np.float64]
    channel: NDArray[np.complex64]
    measured: NDArray[np.float64]
    first_wins: NDArray[np.bool_]

    def inputs(self, kind: Kind) -> NDArray[np.float64]:
        """Lay the rows out as a network's inputs, shape (rows, inputs).

        The paper's gate reads the codes in the order given. The symmetric gate reads the vote's
        winner first, so it cannot tell which argument was which.
        """
        sides = np.concatenate([self.codes, self.measured], axis=-1)
        if kind == "symmetric":
            sides = np.where(self.first_wins[:, None, None], sides, sides[:, ::-1])
        return np.hstack([sides.reshape(len(sides), -1), self.channel.real, self.channel.imag])
