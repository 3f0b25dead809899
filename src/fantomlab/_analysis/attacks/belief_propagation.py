"""A soft analytical attack on the first round of an LS-design.

After Veyrat-Charvillon, Gérard and Standaert, "Soft Analytical Side-Channel Attacks". The graph
has one variable for each key column, shared by all traces. Every gate of an S-box is a function
of its column, so the gates bring no short loops. For each trace there are these factors:

- The samples, as a linear function of the weights of all the S-layer's wires. A wire is a row, so
  it joins all sixteen columns; in the message to one, the other fifteen count as Gaussian.
- For each row, the L-box: the weights of its output and of the images of its two input bytes,
  summed exactly over the 65,536 inputs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betainc, log_softmax, softmax

from fantomlab._analysis.attacks.leakage_models import each_bit, hamming_weight, sbox_output
from fantomlab._analysis.attacks.templates import (
    FALSE_POINTS,
    Scatter,
    points_of_interest,
    whitening,
)
from fantomlab._analysis.keys.cache_keys import COLUMNS, ROWS, l_box_of
from fantomlab._ciphers import LsDesign, sbox_wires
from fantomlab._core import Array, Floats, InputError, spans

_BYTE_BITS = each_bit(np.arange(256)).astype(np.float64)
_TRACES_PER_GRAPH = 32
_ITERATIONS = 30
_DAMPING = 0.5
_SETTLED = 0.01
_SUREST_BIT = 12.0
"""Log-odds. The model is never exact, so no message may rule a value out."""
_FAINTEST = 1e-3


class RoundGraph:
    """The values of a round whose weights may leak, given the S-box inputs."""

    def __init__(self, cipher: LsDesign) -> None:
        self.cipher = cipher
        self.outputs = each_bit(cipher.sbox).astype(np.float64)
        """(rows, inputs)"""
        wires = sbox_wires(cipher).astype(np.float64)
        # Table code also handles the two bytes of each output row apart.
        halves = [np.vstack([wires, low]).T for low in (self.outputs, np.zeros_like(self.outputs))]
        self.wires = np.repeat(halves, COLUMNS // 2, axis=0)
        """(columns, inputs, wires) what each column adds to each wire's weight."""
        self.image_weights = hamming_weight(l_box_of(cipher))[0].reshape(256, 256)
        """[high byte, low byte]"""

    @cached_property
    def weight_indicators(self) -> Array:
        """(256, 17 * 256): entry [high, 256 w + low] is 1 if that row's image has weight w."""
        matches = self.image_weights[:, None] == np.arange(17)[:, None]
        return np.asarray(matches.reshape(256, -1), np.float64)

    def weights(self, inputs: Array) -> Floats:
        """(n, columns) S-box inputs as (n, wires + 3 * rows) weights."""
        wires = sum(self.wires[column][inputs[:, column]] for column in range(COLUMNS))
        rows = self.cipher.from_sbox_values(self.cipher.sbox[inputs])
        low, high, table = rows[:, ::2], rows[:, 1::2], self.image_weights
        return np.hstack([wires, table[0, low], table[high, 0], table[high, low]])


@dataclass(frozen=True, eq=False)
class RoundModel:
    graph: RoundGraph
    points: Array
    centre: Floats
    projection: Floats
    """(points, dimensions) to where the noise is white."""
    signatures: Floats
    """(columns, inputs, dimensions) what each column adds there, about its mean."""
    estimators: Floats
    """(points, 3 * rows) unbiased estimates of the L-box's weights, about `typical`."""
    typical: Floats
    variances: Floats

    def propagate(
        self, traces: Array, values: Array, prior: Floats, *, lbox: bool = True
    ) -> Floats:
        """(columns, guesses) log beliefs, from earlier ones and traces with their known values."""
        for rows in spans(len(traces), _TRACES_PER_GRAPH):
            prior = self._solve(
                traces[rows][:, self.points] - self.centre, values[rows], prior, lbox
            )
        return prior

    def log_probabilities(self, traces: Array) -> Floats:
        """(columns, traces, inputs) log posteriors from each trace alone, before any iteration."""
        observed = (traces[:, self.points] - self.centre) @ self.projection
        logs = self._wire_messages(np.zeros((1, COLUMNS, 256)), observed)
        return np.asarray(log_softmax(logs, axis=2).swapaxes(0, 1))

    def _solve(self, samples: Floats, values: Array, prior: Floats, lbox: bool) -> Floats:
        # XOR is its own inverse, so this one index maps inputs to guesses and back.
        swap = sbox_output(np.arange(256))[values]
        observed = samples @ self.projection
        estimates = (samples @ self.estimators + self.typical)[..., None]
        fits = -((estimates - np.arange(17)) ** 2) / (2 * self.variances[:, None])
        fits = np.exp(np.maximum(log_softmax(fits, axis=2), -_SUREST_BIT))
        from_wires = np.zeros(swap.shape)
        from_lbox = np.zeros((*values.shape, ROWS))
        belief = log_softmax(prior, axis=1)
        for iteration in range(_ITERATIONS):
            step = _DAMPING if iteration else 1
            inputs = belief[np.arange(COLUMNS)[:, None], swap]
            if lbox and iteration:
                odds = _odds(np.exp(inputs), self.graph.outputs) - from_lbox
                from_lbox += step * (self._lbox_messages(odds, fits) - from_lbox)
            from_wires += step * (self._wire_messages(inputs - from_wires, observed) - from_wires)
            messages = np.take_along_axis(from_wires + from_lbox @ self.graph.outputs, swap, axis=2)
            before, belief = belief, log_softmax(prior + messages.sum(axis=0), axis=1)
            if iteration > 1 and np.abs(np.exp(belief) - np.exp(before)).max() < _SETTLED:
                break
        return np.asarray(belief)

    def _wire_messages(self, incoming: Floats, observed: Floats) -> Floats:
        """(traces, columns, inputs) log likelihoods, given log beliefs of the same shape."""
        chances = softmax(incoming, axis=2)[..., None]
        weighted = chances * self.signatures
        means = weighted.sum(axis=2)
        spreads = weighted.swapaxes(2, 3) @ self.signatures - means[..., None] * means[..., None, :]
        noise = np.eye(observed.shape[1]) + spreads.sum(axis=1, keepdims=True) - spreads
        residuals = observed[:, None] - means.sum(axis=1, keepdims=True) + means
        weighed = self.signatures @ np.linalg.inv(noise)
        own = (weighed * self.signatures).sum(axis=3)
        logs = (weighed @ residuals[..., None])[..., 0] - own / 2
        return np.asarray(logs - logs.max(axis=2, keepdims=True))

    def _lbox_messages(self, odds: Floats, fits: Floats) -> Floats:
        """(traces, columns, rows) log-odds that each row's L-box returns for those it is given."""
        graph, count = self.graph, len(odds)
        given = np.clip(odds, -_SUREST_BIT, _SUREST_BIT).swapaxes(1, 2).reshape(-1, COLUMNS)
        of_low, of_high, of_row = fits.reshape(count, 3, ROWS, 17).swapaxes(0, 1).reshape(3, -1, 17)
        low = softmax(given[:, :8] @ _BYTE_BITS, axis=1) * of_low[:, graph.image_weights[0]]
        high = softmax(given[:, 8:] @ _BYTE_BITS, axis=1) * of_high[:, graph.image_weights[:, 0]]
        for_low = np.einsum(
            "rwl,rw->rl", (high @ graph.weight_indicators).reshape(-1, 17, 256), of_row
        )
        for_high = (of_row[:, :, None] * low[:, None]).reshape(
            len(low), -1
        ) @ graph.weight_indicators.T
        found = np.hstack([_odds(low * for_low, _BYTE_BITS), _odds(high * for_high, _BYTE_BITS)])
        return np.asarray((found - given).reshape(count, ROWS, COLUMNS).swapaxes(1, 2))


def _odds(chances: Floats, bits: Floats) -> Floats:
    """The log-odds of each of the (bits, values) `bits`, from the chances of the values."""
    tiny = np.finfo(float).tiny
    return np.asarray(np.log(chances @ bits.T + tiny) - np.log(chances @ (1 - bits.T) + tiny))


class RoundProfile:
    """Learns how the weights of a first round show at some samples."""

    def __init__(self, cipher: LsDesign, points: Array) -> None:
        self.graph, self.points = RoundGraph(cipher), points
        self._scatter = Scatter()

    @property
    def traces(self) -> int:
        return self._scatter.count

    def update(self, traces: Array, inputs: Array) -> None:
        """Add (n, samples) traces with their (n, columns) S-box inputs."""
        self._scatter.update(np.hstack([traces[:, self.points], self.graph.weights(inputs)]))

    def merge(self, other: "RoundProfile") -> None:
        self._scatter.merge(other._scatter)

    def compute(self) -> RoundModel:
        scatter, size, wires = self._scatter, len(self.points), self.graph.wires
        if scatter.count < 2 * len(scatter.mean):
            raise InputError(
                f"belief propagation needs {2 * len(scatter.mean):,} profiling traces for "
                f"{size} points, not {scatter.count:,}"
            )
        covariance = scatter.products / (scatter.count - len(scatter.mean))
        samples, gates = slice(size), slice(size, size + wires.shape[2])
        lbox = slice(gates.stop, None)
        variances = np.diag(covariance)

        inverse = np.linalg.pinv(covariance[gates, gates], 1e-10, hermitian=True)
        slopes = inverse @ covariance[gates, samples]
        signal = covariance[samples, gates] @ slopes
        whiten = whitening(covariance[samples, samples] - signal, variances[samples])
        strengths, directions = np.linalg.eigh(whiten.T @ signal @ whiten)
        chance = (np.sqrt(size) + np.sqrt(wires.shape[2])) ** 2 / scatter.count
        projection = whiten @ directions[:, -max(np.count_nonzero(strengths > chance), 1) :]

        white = whitening(covariance[samples, samples], variances[samples])
        estimators = white @ white.T @ covariance[samples, lbox]
        explained = np.einsum("sw,sw->w", estimators, covariance[samples, lbox]) / variances[lbox]
        honest = np.clip(
            explained - size / scatter.count * (1 - explained), _FAINTEST, 1 - _FAINTEST
        )
        return RoundModel(
            graph=self.graph,
            points=self.points,
            centre=scatter.mean[samples],
            projection=projection,
            signatures=(wires - scatter.mean[gates] / COLUMNS) @ slopes @ projection,
            estimators=estimators / np.maximum(explained, _FAINTEST),
            typical=scatter.mean[lbox],
            variances=variances[lbox] * (1 - honest) / honest,
        )


def round_points(cipher: LsDesign, traces: Array, inputs: Array, most: int) -> Array:
    """Up to `most` samples, of those that the round's weights explain beyond chance."""
    weights = RoundGraph(cipher).weights(inputs)
    basis, strengths, _ = np.linalg.svd(weights - weights.mean(axis=0), full_matrices=False)
    basis = basis[:, strengths > 1e-8 * strengths[0]]
    shares = np.zeros(traces.shape[1])
    for columns in spans(len(shares), 512):
        centred = traces[:, columns] - traces[:, columns].mean(axis=0, dtype=np.float64)
        total = (centred**2).sum(axis=0)
        shares[columns] = ((basis.T @ centred) ** 2).sum(axis=0) / np.where(total, total, np.inf)
    used = basis.shape[1]
    chance = betainc((len(traces) - used - 1) / 2, used / 2, np.maximum(1 - shares, 0))
    return points_of_interest(shares[None], chance[None] < FALSE_POINTS / len(shares), most)[0]
