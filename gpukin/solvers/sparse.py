"""L1-penalised non-negative least squares, cross-validated. Twin of kernels/sparse.cu."""

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.status import Status
from gpukin.solvers.solver import Solution, Solver, insignificant, resolved, squares

FOLDS = 5
_ACTIVE = 10
_STEPS = 100
_SETTLE_EFFORT = 1800  # nanoseconds for one fold at one penalty
_MOST_RANK = 14  # with the folds, what a GPU block's shared memory holds


class Sparse(Solver):
    """Minimises |curve - columns @ x|^2 / 2 + penalty * |curve| * sum(x) over x >= 0.

    Lengths are weighted, and x multiplies the columns scaled to unit length. Given several
    `penalties`, it takes the one that best predicts every fifth frame from the others.
    Gives `sums.T @ x` for the columns as they came, the number of x above 0, the penalty, and
    the fitted curve's `rank` coordinates.
    """

    files = ("sparse.cu",)
    twin_copies = 8
    unknowns = 4
    """Nominal: two components, as each is shared between neighbouring columns."""

    def __init__(self, columns: Array, weights: Array, sums: Array, penalties: Array) -> None:
        self.weights, self._root, self._penalties = weights, np.sqrt(weights)[:, None], penalties
        self.require_freedom()
        length = np.sqrt(squares(self._root * columns))
        unit = self._root * columns / length
        span, sizes, mixes = np.linalg.svd(unit, full_matrices=False)
        self.rank = min(len(sizes), self.freedom + self.unknowns, _MOST_RANK)
        span, sizes, mixes = span[:, : self.rank], sizes[: self.rank], mixes[: self.rank]
        unweighted = columns / length @ mixes.T / np.maximum(sizes, 1e-9)
        self._unweighted = np.divide(span, self._root, out=unweighted, where=self._root > 0)

        fold = (np.cumsum(weights > 0) - 1) % FOLDS
        trained = [(fold != k) & (weights > 0) for k in range(FOLDS * (len(penalties) > 1))]
        self._basis = np.array([*(_basis_within(span, rows) for rows in trained), span])
        self._columns = np.pad(unit.T @ self._basis, ((0, 0), (0, 1), (0, 0)))
        self._shares = [*(rows.sum() / np.count_nonzero(weights) for rows in trained), 1]
        self._sums = np.pad(sums / length[:, None], ((0, 1), (0, 0)))
        self.effort = _SETTLE_EFFORT * len(self._shares) * len(penalties)
        self.switches = {"COEFFICIENTS": 4 + self.rank, "ACTIVE": _ACTIVE, "STEPS": _STEPS}
        self.tables = {
            "basis": self._basis,
            "columns": self._columns,
            "shares": self._shares,
            "sums": self._sums,
            "penalties": penalties,
            "root_weight": self._root[:, 0],
            "freedom": self.freedom,
        }

    def solve(self, curves: Array) -> Solution:
        weighted = self._root * np.nan_to_num(curves, posinf=0, neginf=0)
        total = squares(weighted)
        z, whole = weighted.T @ self._basis, self._columns[-1]
        errors = np.zeros((len(self._penalties), len(total)))
        for fold, (columns, share) in enumerate(zip(self._columns, self._shares, strict=True)):
            chosen = self._penalties[errors.argmin(axis=0)]
            active = ActiveSet(columns @ columns.T, z[fold] @ columns.T)
            for level, penalty in enumerate(self._penalties):
                final = fold == len(self._shares) - 1
                unsettled = active.settle(
                    np.sqrt(total) * np.maximum(share * penalty, chosen * final)
                )
                errors[level] += squares((active.combine(whole) - z[-1]).T)
                errors[level] -= squares((active.combine(columns) - z[fold]).T)

        fit = active.combine(whole).T
        rss = resolved(squares(weighted - self._basis[-1] @ fit), total)
        sums, count = active.combine(self._sums).T, np.count_nonzero(active.x, axis=1)
        solution = Solution(np.vstack([sums, count, chosen, fit]), rss)
        solution.flag(unsettled, Status.NOT_CONVERGED)
        solution.flag(insignificant(total - rss, rss, self.freedom), Status.ILL_CONDITIONED)
        return solution

    def curves(self, coefficients: Array) -> Array:
        return np.asarray(self._unweighted @ coefficients[4:])


class ActiveSet:
    """Lawson and Hanson's method for many problems at once, from their normal equations.

    `scores` is (problems, columns), and `gram` is (columns, columns) or one for each problem.
    The last column must be zero: it fills the unused places.
    """

    def __init__(self, gram: Array, scores: Array) -> None:
        self._gram = np.broadcast_to(gram, (len(scores), *gram.shape[-2:]))
        self._scores, self._unused = scores, scores.shape[1] - 1
        self.column = np.full((len(scores), _ACTIVE), self._unused)
        self.x = np.zeros(self.column.shape)

    def settle(self, penalty: Array) -> Array:
        """Solve at each problem's penalty, from the last solution. Gives who has not settled."""
        moving, unsettled = np.arange(len(self.x)), np.zeros(len(self.x), bool)
        tolerance = 1e-10 * np.abs(self._scores).max(axis=1)
        for _ in range(_STEPS):
            rows = self._gram[moving[:, None], self.column[moving]]
            pull = self._scores[moving] - penalty[moving, None]
            reached, stalled = self._advance(moving, rows, pull)
            pull -= np.einsum("nk,nkc->nc", self.x[moving], rows)
            np.put_along_axis(pull, self.column[moving], 0, axis=1)
            enters = reached & (pull.max(axis=1) > tolerance[moving])
            free = self.column[moving] == self._unused
            unsettled[moving] = enters & ~free.any(axis=1)
            enters &= free.any(axis=1)
            self.column[moving[enters], free[enters].argmax(axis=1)] = pull[enters].argmax(axis=1)
            moving = moving[~stalled & (enters | ~reached)]
            if not moving.size:
                break
        unsettled[moving] = True
        return unsettled

    def combine(self, table: Array) -> Array:
        """The active rows of a table, each times its x."""
        return np.asarray(np.einsum("nk,nkj->nj", self.x, table[self.column]))

    def _advance(self, index: Array, rows: Array, pull: Array) -> tuple[Array, Array]:
        column, x = self.column[index], self.x[index]
        used = column != self._unused
        system = np.take_along_axis(rows, column[:, None], axis=2)
        system += np.where(used, 1e-14, 1)[..., None] * np.eye(_ACTIVE)
        right = np.take_along_axis(pull, column, axis=1) * used
        target = np.linalg.solve(system, right[..., None])[..., 0]
        room = np.divide(x, x - target, out=np.ones_like(x), where=target < 0)
        share = room.min(axis=1, keepdims=True)
        leaves = (room == share) & (target < 0)
        self.x[index] = np.where(leaves, 0, x + share * (target - x))
        self.column[index] = np.where(leaves, self._unused, column)
        return ~leaves.any(axis=1), share[:, 0] == 0


def _basis_within(span: Array, rows: Array) -> Array:
    """An orthonormal basis of the span's part in some rows, padded to the same shape."""
    vectors, sizes, _ = np.linalg.svd(span * rows[:, None], full_matrices=False)
    return np.asarray(vectors * (sizes > 1e-9))
