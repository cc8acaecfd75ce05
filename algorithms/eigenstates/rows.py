"""The states of the legs behind a block, in `numpy.kron`'s order, as the rows of dense matrices."""

import math

import numpy as np

import tngraph as tg


class Rows:
    """Of a dense tree, which has one sector. A vector's `owner` is a row of its sector."""

    def __init__(self, block: tg.Block) -> None:
        self.block, self.count = block, math.prod(map(block.tensor.size, block.behind))
        self.sectors = [np.arange(self.count)]
        """The rows of each."""
        self.ranks = np.arange(self.count)
        """Each row's place in its sector."""
        self.distances = np.zeros(self.count)
        """By how much each one's charge misses the bond ahead, so that it is of less use."""
        self.is_possible = np.ones(self.count, bool)
        """False where the sites ahead cannot make up the tree's sector."""

    def subsystem(
        self, environments: tg.Environments, fields: int, random: np.random.Generator
    ) -> np.ndarray:
        matrices = environments.subsystem(self.block.behind, fields, random)
        return self.block.tree.backend.to_host(matrices)

    def eigenvectors(self, matrices: np.ndarray) -> list[np.ndarray]:
        """Of each, as columns, with the sector and the rank of the row of their number."""
        return [tg.linalg.eigh(matrix)[1] for matrix in matrices]

    def isometry(self, columns: np.ndarray, owners: np.ndarray) -> tg.Tensor:
        """From orthonormal columns."""
        rows, sizes = tg.Bond(), {leg: self.block.tensor.size(leg) for leg in self.block.behind}
        return tg.Tensor(columns, (rows, tg.Bond())).unfuse(rows, sizes)

    def leading(self, columns: np.ndarray, owners: np.ndarray, count: int) -> tg.Tensor:
        """From so many of the directions that weigh most in these columns."""
        return self.isometry(tg.linalg.truncated_svd(columns, count).left, owners)

    def split_with(self, left: tg.Tensor, random: np.random.Generator) -> tg.Split:
        """With anything on the right."""
        right = self._random_rest(left, random).to(self.block.tree.backend)
        return tg.Split(left.to(right.backend), right / right.norm(), 0.0, None)

    def _random_rest(self, left: tg.Tensor, random: np.random.Generator) -> tg.Tensor:
        bond, ahead = left.indices[-1], self.block.ahead
        legs = {bond: left.size(bond), ahead: self.block.tensor.size(ahead)}
        return tg.Tensor.random(legs, left.dtype, random)


class Reach:
    """The least and the most of each U(1) charge that the sites ahead of a block can hold."""

    def __init__(self, tree: tg.Tree) -> None:
        spaces, sector = tree.spaces, tree.sector or {}
        moduli = next(iter(spaces.values())).moduli
        self._wanted = {name: sector[name] for name, modulus in moduli.items() if not modulus}
        ranges = {space: self._range(space) for space in set(spaces.values())}
        self._of_sites = {site: ranges[space] for site, space in spaces.items()}
        self._of_tree = np.sum(list(self._of_sites.values()), axis=0)
        self._of_branches: dict[int, np.ndarray] = {}

    def allows(self, block: tg.Block, behind: tg.Space) -> np.ndarray:
        """For each state behind the block. Blocks must come in order, from the leaves inwards."""
        below = block.tree.below
        parts = [
            self._of_branches[below[leg]] if leg in below else self._of_sites[leg]
            for leg in block.behind
        ]
        self._of_branches[block.nodes[0]] = own = np.sum(parts, axis=0)
        allowed = np.ones(behind.size, bool)
        for (name, wanted), (least, most) in zip(
            self._wanted.items(), self._of_tree - own, strict=True
        ):
            missing = wanted - behind.charges[name]
            allowed &= (least <= missing) & (missing <= most)
        return allowed

    def _range(self, space: tg.Space) -> np.ndarray:
        charges = [space.charges[name] for name in self._wanted]
        return np.array([(values.min(), values.max()) for values in charges], float)


class SectorRows(Rows):
    def __init__(self, block: tg.Block, reach: Reach) -> None:
        super().__init__(block)
        self._tensor, rows = block.tensor.to("numpy"), tg.Bond()
        assert isinstance(self._tensor, tg.ChargedTensor)
        pattern = self._tensor.with_buffer(np.ones(self._tensor.entries)).fuse({rows: block.behind})
        self._space = space = pattern.space(rows)
        self.sectors = [np.flatnonzero(space.sector_of == at) for at in range(len(space.sectors))]
        for members in self.sectors:
            self.ranks[members] = range(len(members))
        meets = np.count_nonzero(np.asarray(pattern), axis=1) > 0
        self.distances = np.where(meets, 0, np.maximum(_distances(space, meets), 1))
        self.is_possible = reach.allows(block, space)

    def eigenvectors(self, matrices: np.ndarray) -> list[np.ndarray]:
        vectors = np.zeros_like(matrices)
        for members in self.sectors if len(matrices) else ():
            own = slice(None), members[:, None], members
            vectors[own] = np.linalg.eigh(matrices[own]).eigenvectors if len(members) > 1 else 1
        return list(vectors)

    def isometry(self, columns: np.ndarray, owners: np.ndarray) -> tg.Tensor:
        return self.leading(columns, owners, len(owners))

    def leading(self, columns: np.ndarray, owners: np.ndarray, count: int) -> tg.Tensor:
        space, behind = self._space, self.block.behind
        charges = {name: values[owners] for name, values in space.charges.items()}
        legs = {leg: self.block.tree.space(leg) for leg in behind}
        legs[tg.Bond()] = tg.Space(charges, space.moduli, space.odd[owners]).dual
        array = columns.reshape([own.size for own in legs.values()])
        return tg.factor(tg.ChargedTensor(array, legs), behind, tg.Truncation(count)).left

    def _random_rest(self, left: tg.Tensor, random: np.random.Generator) -> tg.Tensor:
        rest = tg.contract(left.conj(), self._tensor)
        return rest.with_buffer(tg.Tensor.random({0: rest.entries}, left.dtype, random).data)


def _distances(space: tg.Space, targets: np.ndarray) -> np.ndarray:
    """From each state to the nearest of these, in the charges of U(1)."""
    additive = [values for name, values in space.charges.items() if not space.moduli[name]]
    gaps = [abs(values[:, None] - values[targets]) for values in additive]
    return np.asarray(np.sum(gaps, 0).min(1) if gaps else np.zeros(space.size))
