"""The tiles of a convolutional kernel's Gram matrix.

A tile shares its work among the threads itself, since even a small one may take seconds. Each piece
of that work is a few images of one side against a block of the other.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.types import Flags, Floats, Integers
from fastntk.gram.matrix import Entries, mirror
from fastntk.gram.rows import Rows
from fastntk.gram.tile import LANES, Tile
from fastntk.kernels.convolutional import precise, walk
from fastntk.kernels.convolutional.layout import WIDTH, Layout, aligned_zeros
from fastntk.kernels.convolutional.network import Network, Pool
from fastntk.kernels.convolutional.step import ROUNDING
from fastntk.kernels.convolutional.tables import Block, Tabulator
from fastntk.kernels.convolutional.walker import Walker

_TILE_COST = 1e9  # nanoseconds, between steps of the progress bar and of a run's record
_PIECE_COST = 2e6  # nanoseconds, beside which a call from Python is little
_SIDE_BYTES = 40e6  # of the tables for one side of a tile
_KEPT_BYTES = 100e6  # of the tables of all rows, up to which they are kept with the rows
_COPIES = 2  # of a side's tables, by blocks and by single images
_LONGEST_SIDE = 256

# The doubt up to which an entry is accepted. The images that are nearly parallel are few, and are
# held to the usual bound. Others with nearly parallel patches may be all of the data.
_TRUSTED = 5e-9
_TRUSTED_IF_NEAR = 5e-13
_NEAR_GAP = 1e-4


class _Side(NamedTuple):
    """Some rows, of which the nth is in the lane n % WIDTH of the block n // WIDTH."""

    points: Rows
    span: slice
    blocks: list[Block]

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.span.stop - self.span.start)

    def joined(self, field: str) -> Floats:
        """Return a field of the blocks, with a last axis for the rows."""
        parts = [getattr(block, field) for block in self.blocks]
        return np.asarray(np.concatenate(parts, axis=-1)[..., : self.count])


class ConvolutionalGram:
    """The Gram matrices of a network's T, or else of its Σ."""

    def __init__(self, network: Network, channels_first: bool, is_ntk: bool) -> None:
        self._network = network
        self._channels_first = channels_first
        self._is_ntk = is_ntk
        self._layout = Layout(network)
        self._tabulator = Tabulator(network, self._layout)
        self._walker = Walker(network, self._layout, len(network.operations) - 1)
        self._cost = self._walker.demands.cost + 1
        pool = network.operations[-1]
        assert isinstance(pool, Pool)
        self._last_taps = pool.taps
        self._image_bytes = 8 * self._layout.length // WIDTH

    # Images and their tables.

    def _images(self, points: Rows, span: slice) -> Floats:
        """Return some rows as [image, row, column, channel]."""
        height, width, channels = self._network.shape
        if self._channels_first:
            return np.moveaxis(points.array(span).reshape(-1, channels, height, width), 1, -1)
        return points.array(span).reshape(-1, height, width, channels)

    def _side(self, points: Rows, span: slice) -> _Side:
        """Return the tables of some rows. If all rows' fit, they are kept with them."""
        keeps = len(points) * self._image_bytes <= _KEPT_BYTES
        known: dict[tuple[int, int], Block] = points.known.setdefault(self, {}) if keeps else {}
        wanted = [(x.start, x.stop) for x in threads.spans(span.start, span.stop, WIDTH)]

        def tabulate(ends: tuple[int, int]) -> None:
            tables = aligned_zeros(self._layout.length)
            images = self._images(points, slice(*ends))
            known[ends] = self._tabulator.block(images, tables, points.name, range(*ends))

        missing = [ends for ends in wanted if ends not in known]
        size = _COPIES * len(missing) * WIDTH * self._image_bytes
        checks.memory(size, "the variances of a few images in all layers", "use smaller images")
        threads.for_each(tabulate, missing)
        return _Side(points, span, [known[ends] for ends in wanted])

    # From the results of a walk to entries.

    def _read_out(self, covariance: Floats, tangent: Floats) -> Floats:
        """Return the kernel, given Σ and T after the last operation."""
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            for dense in self._network.readout:
                covariance = dense.scale * covariance + dense.bias_var
                tangent = dense.scale * tangent + dense.constant + dense.carry * covariance
        return tangent if self._is_ntk else covariance

    def _last_variances(self, side: _Side, wanted: Integers) -> Floats:
        """Return Σ of some images with themselves, after a last pool that cancels."""
        known: dict[int, Floats] = side.points.known.setdefault((self, "variances"), {})
        starts = range(side.span.start, side.span.stop, WIDTH)

        def walk_block(n: int) -> None:
            tables = side.blocks[n].tables
            sums = self._walker.results(tables[None], tables)[0, walk.BELOW]
            known[starts[n]] = np.maximum(sums, 0) / self._last_taps**2

        needed = np.unique(wanted // WIDTH).tolist()
        threads.for_each(walk_block, [n for n in needed if starts[n] not in known])
        return np.concatenate([known.get(start, np.zeros(WIDTH)) for start in starts])[wanted]

    def _is_cancelled(
        self, covariance: Floats, gross: Floats, left: _Side, i: Integers, right: _Side, j: Integers
    ) -> Flags:
        """Say to which Σ the pools have left too few digits. `gross` is Σ without cancelling."""
        tolerance = _TRUSTED if self._network.activates_after_pool else _TRUSTED_IF_NEAR
        errors = (
            2 * ROUNDING * np.sqrt(left.joined("losses"))[i] * np.sqrt(right.joined("losses"))[j]
        )
        if not self._layout.last_pool_cancels:
            return np.asarray(errors > tolerance)
        # An entry is at most the root of its two variances, which are dear, and so seldom needed.
        least = errors / tolerance * gross / self._last_taps
        is_cancelled: Flags = abs(covariance) < least
        small = np.flatnonzero(is_cancelled)
        if len(small):
            of_x, of_y = self._last_variances(left, i[small]), self._last_variances(right, j[small])
            is_cancelled[small] = np.sqrt(of_x) * np.sqrt(of_y) < least[small]
        return is_cancelled

    def _finished(
        self,
        results: Floats,
        left: _Side,
        i: Integers,
        right: _Side,
        j: Integers,
        tolerances: Floats,
    ) -> Floats:
        """Return the entries of left[i] with right[j], given a walk's results [result, pair]."""
        summed, tangent = results[: walk.FIRST_DOUBT] / self._last_taps**2
        with np.errstate(under="ignore"):
            gross = left.joined("last_means")[i] * right.joined("last_means")[j]
            covariance = summed if self._layout.last_pool_cancels else gross - summed
            is_cancelled = self._is_cancelled(covariance, gross, left, i, right, j)

        doubts = np.zeros(len(i))
        of_left, of_right = left.joined("sensitivities"), right.joined("sensitivities")
        for k in np.flatnonzero(results[walk.FIRST_DOUBT :].any(axis=1)):
            doubts += results[walk.FIRST_DOUBT + k] * np.maximum(of_left[k, i], of_right[k, j])

        doubts[is_cancelled] = np.inf

        def mend(n: int) -> None:
            x = self._image(left, i[n])
            y = self._image(right, j[n])
            if doubts[n] > _TRUSTED or not np.array_equal(x, y):
                covariance[n], tangent[n] = precise.entry(self._network, x, y)

        threads.for_each(mend, np.flatnonzero(doubts > tolerances).tolist())
        return self._read_out(covariance, tangent)

    def _image(self, side: _Side, n: int) -> Floats:
        row = side.span.start + int(n)
        return np.asarray(self._images(side.points, slice(row, row + 1))[0])

    # The two ways to walk.

    def diagonal(self, points: Rows) -> Floats:
        """Return K(x, x), from each block with itself. It is kept with the rows."""
        key = self, "diagonal"
        if key in points.known:
            return np.array(points.known[key])
        diagonal = np.empty(len(points))

        def write(span: slice) -> None:
            side = self._side(points, span)
            (block,) = side.blocks
            (results,) = self._walker.results(block.tables[None], block.tables)
            lanes = np.arange(side.count)
            tolerances = np.full(side.count, _TRUSTED)
            diagonal[span] = self._finished(results[:, lanes], side, lanes, side, lanes, tolerances)

        threads.for_each(write, threads.spans(0, len(points), WIDTH))
        self._release()
        points.known[key] = np.maximum(diagonal, 0)  # which a pool's cancelling may have passed
        return np.array(points.known[key])

    def _walk_all(self, singles: _Side, blocked: _Side, is_symmetric: bool) -> Floats:
        """Return a walk's results as [single image, result, image of the blocks].

        Of a symmetric tile, only the blocks up to the diagonal are walked.
        """
        x = np.empty((len(singles.blocks), WIDTH, self._layout.length // WIDTH))

        def unblock(n: int) -> None:
            x[n] = singles.blocks[n].tables.reshape(-1, WIDTH).T

        threads.for_each(unblock, range(len(x)))
        tables = x.reshape(-1, x.shape[-1])
        result_count = walk.FIRST_DOUBT + len(self._network.operations)
        results = np.zeros((singles.count, result_count, len(blocked.blocks), WIDTH))

        def walk_piece(piece: tuple[int, slice]) -> None:
            n, span = piece
            results[span, :, n] = self._walker.results(tables[span], blocked.blocks[n].tables)

        height = math.ceil(_PIECE_COST / (WIDTH * self._cost))
        pieces = [
            (n, span)
            for n in range(len(blocked.blocks))
            for span in threads.spans(n * WIDTH * is_symmetric, singles.count, height)
        ]
        threads.for_each(walk_piece, pieces)
        return results.reshape(singles.count, result_count, -1)[:, :, : blocked.count]

    def _of_tile(self, tile: Tile) -> Floats:
        is_symmetric = tile.is_diagonal()
        left = self._side(tile.left, tile.rows)
        right = left if is_symmetric else self._side(tile.right, tile.columns)
        # The blocks are taken from the side that leaves fewer lanes empty.
        if len(left.blocks) * right.count < len(right.blocks) * left.count:
            results = self._walk_all(right, left, is_symmetric).transpose(1, 2, 0)
        else:
            results = self._walk_all(left, right, is_symmetric).transpose(1, 0, 2)

        is_wanted = np.ones((tile.height, tile.width), bool)
        i, j = np.nonzero(np.tril(is_wanted) if is_symmetric else is_wanted)
        tolerances = np.full(len(i), _TRUSTED)
        if results[walk.FIRST_DOUBT :].any():
            tolerances[abs(tile.gaps(near=0.0)[i, j]) < _NEAR_GAP] = _TRUSTED_IF_NEAR
        values = np.zeros(tile.shape)
        values[i, j] = self._finished(results[:, i, j], left, i, right, j, tolerances)
        if not np.isfinite(values).all():
            raise ValueError(
                "the Gram matrix overflows float64; bring the pixels nearer to size 1, or use a "
                "smaller weight_var"
            )
        if is_symmetric:
            mirror(values)
            np.fill_diagonal(values, np.maximum(values.diagonal(), 0))
        self._release()
        return values

    def _release(self) -> None:
        self._walker.release()
        self._tabulator.release()

    def entries(self) -> Entries:
        affordable = max(math.sqrt(_TILE_COST / self._cost), LANES)
        side = min(affordable, _SIDE_BYTES / self._image_bytes, _LONGEST_SIDE)
        return Entries(self._of_tile, self._cost, own_side=max(int(side) // WIDTH, 1) * WIDTH)
