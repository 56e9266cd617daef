"""What a gate sees of a vote."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mimo.microsim.recipe import Kind


@dataclass(frozen=True)
class Features:
    """Voted competitions, a row each. Axes of length 2 run over (first, second).

    Attributes:
        codes: For the paper's gate, the generators' entries. The symmetric gate gets distance
            spectra instead, since by the entries it would learn its training codes by heart.
            Shape (rows, 2, values).
        channel: Shape (rows, rx x tx).
        noise: As in `Votes`, shape (rows, 2). So are `mean_ber` and `zero_snr_db`.
        first_wins: The vote, shape (rows,).
    """

    codes: NDArray[np.float64]
    channel: NDArray[np.complex64]
    noise: NDArray[np.float64]
    mean_ber: NDArray[np.float64]
    zero_snr_db: NDArray[np.float64]
    first_wins: NDArray[np.bool_]

    def inputs(self, kind: Kind) -> NDArray[np.float64]:
        """Lay the rows out as a network's inputs, shape (rows, inputs).

        The paper's gate reads the codes in the order given. The symmetric gate reads the vote's
        winner first, so it cannot tell which argument was which.
        """
        measured = np.stack([self.noise, self.mean_ber, self.zero_snr_db], axis=-1)
        sides = np.concatenate([self.codes, measured], axis=-1)
        if kind == "symmetric":
            sides = np.where(self.first_wins[:, None, None], sides, sides[:, ::-1])
        return np.hstack([sides.reshape(len(sides), -1), self.channel.real, self.channel.imag])
