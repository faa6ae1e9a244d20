"""A fitted forest as flat arrays: quick to score, and safe to store and load."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oddflow_detectors.compiled import helper, lean_kernel
from oddflow_detectors.estimator import Array, as_matrix

FORMAT_VERSION = 1
MAX_STORED_BYTES = 2 << 30  # unpacked; a small crafted file must not fill the memory
_ARRAYS = {
    "roots": np.uint32,
    "feature": np.uint32,
    "threshold": np.float32,
    "missing_right": np.uint8,
    "left": np.uint32,
    "shares": np.float32,
}
_BLOCK_ROWS = 256  # walked through each tree together, while its nodes are in the cache


@dataclass(eq=False)
class FlatForest:
    """All trees' nodes in one numbering. A right child follows its left sibling; a leaf is its own left child."""

    classes: tuple[Any, ...]
    feature_names: tuple[str, ...]
    roots: Array
    feature: Array
    threshold: Array
    missing_right: Array
    left: Array
    shares: Array  # nodes by classes
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_sklearn(cls, forest: Any, feature_names: Iterable[str], metadata: dict[str, Any] | None = None) -> Self:
        return cls.from_trees(forest.estimators_, forest.classes_.tolist(), feature_names, metadata)

    @classmethod
    def from_trees(
        cls,
        estimators: Sequence[Any],
        classes: Iterable[Any],
        feature_names: Iterable[str],
        metadata: dict[str, Any] | None = None,
    ) -> Self:
        names, trees = tuple(feature_names), [estimator.tree_ for estimator in estimators]
        if len(names) != trees[0].n_features:
            raise ValueError(f"the forest has {trees[0].n_features} features but {len(names)} names were given")
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        flat = [_flatten(tree, root) for tree, root in zip(trees, roots, strict=True)]
        arrays = {name: np.concatenate([tree[name] for tree in flat]).astype(dtype) for name, dtype in _ARRAYS.items()}
        return cls(tuple(classes), names, metadata=metadata or {}, **arrays)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Rows by classes. NaN is a missing value."""
        rows = as_matrix(X, np.float32, len(self.feature_names))
        votes = np.zeros((len(rows), len(self.classes)))
        self._walk(rows, np.empty((0, 0), np.uint32), votes)
        votes /= len(self.roots)
        return votes

    def predict(self, X: ArrayLike) -> Array:
        return np.asarray(np.array(self.classes)[self.predict_proba(X).argmax(axis=1)])

    def leaves(self, X: ArrayLike) -> Array:
        """Rows by trees: the node in which each row ends."""
        rows = as_matrix(X, np.float32, len(self.feature_names))
        leaves = np.empty((len(rows), len(self.roots)), np.uint32)
        self._walk(rows, leaves, np.empty((0, 0)))
        return leaves

    def _walk(self, rows: Array, leaves: Array, votes: Array) -> None:
        splits = (self.feature, self.threshold, self.missing_right, self.left)
        _walk(rows, self.roots, splits, self.shares, np.empty((2, _BLOCK_ROWS), np.uint32), leaves, votes)

    def require_features(self, names: Sequence[str]) -> None:
        """Refuse any columns but those the forest was trained on, in their order."""
        if tuple(names) == self.feature_names:
            return
        missing = [name for name in self.feature_names if name not in names]
        unknown = [name for name in names if name not in self.feature_names]
        faults = [f"{what}: {', '.join(some)}" for what, some in (("missing", missing), ("unknown", unknown)) if some]
        raise ValueError(f"the model was trained on other features ({'; '.join(faults) or 'their order differs'})")

    def save(self, path: str | Path) -> None:
        """Write an .npz file. Equal forests give equal bytes, and a failed write leaves the old file."""
        header = {
            "version": FORMAT_VERSION,
            "classes": self.classes,
            "feature_names": self.feature_names,
            "metadata": self.metadata,
        }
        arrays = {"header": np.frombuffer(json.dumps(header, sort_keys=True).encode(), np.uint8)}
        arrays |= {name: getattr(self, name) for name in _ARRAYS}
        partial = Path(f"{path}.partial")
        try:
            with zipfile.ZipFile(partial, "w") as archive:
                for name, array in arrays.items():
                    entry = zipfile.ZipInfo(f"{name}.npy")  # dated 1980, whenever it is written
                    entry.compress_type = zipfile.ZIP_DEFLATED
                    with archive.open(entry, "w") as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with Path(path).open("rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    return cls._read(archive)
            except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
                raise ValueError(f"{path} is not a usable model: {error}") from error

    @classmethod
    def _read(cls, archive: zipfile.ZipFile) -> Self:
        def member(name: str) -> Array:
            with archive.open(f"{name}.npy") as stream:
                return np.require(np.lib.format.read_array(stream, allow_pickle=False), requirements=["C", "W"])

        if sum(entry.file_size for entry in archive.infolist()) > MAX_STORED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_STORED_BYTES >> 30} GiB")
        header = json.loads(member("header").tobytes())
        if header["version"] > FORMAT_VERSION:
            raise ValueError(f"its format {header['version']} is newer than this release reads; upgrade oddflow")
        arrays = {name: member(name) for name in _ARRAYS}
        names = tuple(map(str, header["feature_names"]))
        forest = cls(tuple(header["classes"]), names, metadata=dict(header["metadata"]), **arrays)
        forest._validate()
        return forest

    def _validate(self) -> None:
        """The kernel checks no bounds, so a file must prove that every walk stays inside the arrays and ends."""
        nodes = len(self.left)
        shapes = {"roots": (len(self.roots),), "shares": (nodes, len(self.classes))}
        for name, dtype in _ARRAYS.items():
            array = getattr(self, name)
            if array.dtype != dtype or array.shape != shapes.get(name, (nodes,)) or not array.size:
                raise ValueError(f"its array {name!r} has the wrong type or shape")
        own = np.arange(nodes)
        leaf = (self.left == own) & (self.threshold == np.inf) & (self.missing_right == 0)
        fork = (self.left > own) & (self.left < nodes - 1) & (self.missing_right <= 1)
        if not (leaf | fork).all() or self.roots.max() >= nodes or self.feature.max() >= len(self.feature_names):
            raise ValueError("its trees point outside themselves")
        if not ((self.shares >= 0) & (self.shares <= 1)).all():
            raise ValueError("its class shares are not between 0 and 1")


# What zipfile, numpy and json raise on damaged bytes.
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError, MemoryError)


def _flatten(tree: Any, root: int) -> dict[str, Array]:
    forks = np.flatnonzero(tree.children_left >= 0)
    order = np.append(0, np.column_stack([tree.children_left[forks], tree.children_right[forks]]))
    position = np.argsort(order)
    leaf = tree.children_left[order] < 0
    # Rounded down, a threshold parts float32 values exactly as scikit-learn's float64 one does.
    exact = tree.threshold[order]
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    values = tree.value[order, 0]
    return {
        "roots": np.array([root]),
        "feature": np.where(leaf, 0, tree.feature[order]),
        "threshold": np.where(leaf, np.inf, threshold),
        "missing_right": ~leaf & (tree.missing_go_to_left[order] == 0),
        "left": root + position[np.where(leaf, order, tree.children_left[order])],
        "shares": np.where(leaf[:, None], values / values.sum(axis=1, keepdims=True), 0),
    }


@helper
def _descend(rows: Array, root: int, splits: tuple[Array, ...], node: Array, moving: Array) -> None:
    """Take a block of rows down one tree a level at a time: no branch to mispredict, and the loads overlap."""
    feature, threshold, missing_right, left = splits
    count = np.uint64(len(rows))
    for row in range(count):
        node[row] = root
        moving[row] = row
    while count:
        still = np.uint64(0)
        for slot in range(count):
            row = moving[slot]
            at = node[row]
            value = rows[row, feature[at]]
            child = np.uint32(left[at] + ((value > threshold[at]) | ((value != value) & missing_right[at])))
            node[row] = child
            moving[still] = row
            still += np.uint64(left[child] != child)
        count = still


@lean_kernel
def _walk(
    rows: Array, roots: Array, splits: tuple[Array, ...], shares: Array, scratch: Array, leaves: Array, votes: Array
) -> None:
    """Fill whichever of `leaves` and `votes` is not empty."""
    node = scratch[0]
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        for tree in range(len(roots)):
            _descend(block, roots[tree], splits, node, scratch[1])
            for row in range(len(block)):
                at = np.uint64(start + row)
                if len(leaves):
                    leaves[at, tree] = node[row]
                for label in range(votes.shape[1]):
                    votes[at, label] += shares[node[row], label]
