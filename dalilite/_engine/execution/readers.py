"""A plan's readers: listing them, keeping pairs and mixes together, and seeding their streams."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.execution.pairing import INDEPENDENCE, Listed, require_in_step
from dalilite._engine.graph.nodes import Node
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.mixing import MixOrdering
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.ordering import Reader, ReaderOrdering, selection_of, window_of
from dalilite._engine.sampling.provenance import Provenance
from dalilite._engine.sampling.sampler import Past, Sampler
from dalilite._engine.stages.errors import blaming

Samplers = dict[Node, Sampler]

_EQUAL_IN_PAIRS = (
    "split",
    "shard_id",
    "num_shards",
    "stick_to_shard",
    "pad_last_batch",
    "shuffle_after_epoch",
    "shared_seed",
)


class Readers:
    """The readers and the mixes among some nodes. Outside a mix, each has a stream of its own.

    Attributes:
        datasets: The dataset of every reader and mix.
        streams: The readers and the mixes that are in no mix.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.datasets: dict[Node, Dataset] = {}
        self._sources: dict[Node, dict[int, list[Node]]] = defaultdict(lambda: defaultdict(list))
        outermost = []
        for node in (node for node in nodes if node.has_dataset):
            if source := node.branch:  # Only a mix puts a reader into a branch.
                self._sources[source.choice.node][source.number].append(node)
            else:
                outermost.append(node)
        self._members: dict[Node, list[Node]] = {}
        """For each mix, the readers and the mixes of its further columns of indices."""
        self.streams = self._side_by_side(outermost)

    def _side_by_side(self, nodes: Sequence[Node]) -> dict[Node, Reader]:
        """List some readers and mixes whose samples of one place go together."""
        readers: dict[Node, Reader] = {}
        listed: dict[Node, Listed] = {}
        for number, node in enumerate(nodes):
            if node.reader:
                list_dataset, options = node.reader
                with blaming(node.site):
                    listed[node] = Listed(list_dataset(), options)
                self.datasets[node] = listed[node].dataset
            else:
                mix = self._mix(node)
                readers[node] = Reader(mix.dataset, mix, mix.options, pairing=number)
        require_in_step(listed)
        for group in _paired(listed):
            orderings = _orderings({node: listed[node] for node in group})
            for node, ordering in zip(group, orderings, strict=True):
                dataset, options = listed[node]
                readers[node] = Reader(dataset, ordering, options, pairing=nodes.index(group[0]))
        return {node: readers[node] for node in nodes}

    def _mix(self, node: Node) -> MixOrdering:
        assert node.mix is not None
        sources = [self._side_by_side(nodes) for _, nodes in sorted(self._sources[node].items())]
        self._members[node] = [
            one for source in sources for member in source for one in self.members_of(member)
        ]
        with blaming(node.site):
            mix = MixOrdering([list(source.values()) for source in sources], node.mix)
        self.datasets[node] = mix.dataset
        return mix

    def members_of(self, node: Node) -> list[Node]:
        """A reader; or a mix, and then all that it draws on."""
        return [node, *self._members.get(node, ())]

    def shard(self, shard_id: int, num_shards: int) -> None:
        """Give every stream this shard."""
        for node, reader in self.streams.items():
            options = reader.options
            given = options.shard_id, options.num_shards
            if options.num_shards > 1 and given != (shard_id, num_shards):
                raise ValueError(
                    f"{node.site} reads shard {options.shard_id} of {options.num_shards}, and this "
                    f"process is rank {shard_id} of {num_shards}; leave out one of the two"
                )
            options = replace(options, shard_id=shard_id, num_shards=num_shards)
            self.streams[node] = reader._replace(options=options)

    def samplers(
        self,
        seed: int,
        batch_size: int,
        pasts: Mapping[Node, Past],
        shards: Mapping[Node, tuple[int, int]] | None = None,
    ) -> Samplers:
        """The streams of a pipeline with this seed, and perhaps other ids and numbers of shards."""
        samplers: Samplers = {}
        for node, (dataset, ordering, options, _) in self.streams.items():
            if shards is not None:
                options = replace(options, shard_id=shards[node][0], num_shards=shards[node][1])
            # Ranks that drew their seeds could never learn each other's orders from one state.
            shared = 0 if options.num_shards > 1 and seeds.is_fresh(seed) else seed
            # Readers share a seed, so images stay paired with their masks. A second reader of
            # the very same samples is there to mix them, and gets another.
            twins = sum(dataset.is_twin_of(earlier.dataset) for earlier in samplers.values())
            own = int(seeds.derive(shared, "reader", twins)) if options.seed == -1 else options.seed
            if node.mix:
                own = self._seed_of_mix(node, own)
            with blaming(node.site):
                past = pasts.get(node, Past())
                samplers[node] = Sampler(dataset, ordering, options, batch_size, own, past)
        return samplers

    def _seed_of_mix(self, mix: Node, default: int) -> int:
        """It follows from the seeds within the mix, and from `default` only if one is missing."""
        given = []
        for node in self.members_of(mix):
            if node.mix and node.mix.seed != -1:
                given.append(node.mix.seed)
            elif node.reader:
                _, options = node.reader
                if options.is_seeded:
                    given.append(default if options.seed == -1 else options.seed)
        return int(seeds.derive("mix", *given))

    def provenances(
        self, samplers: Samplers, place: int, size: int, stand_ins: Mapping[int, int], seed: int
    ) -> dict[Node, Provenance]:
        """A batch's provenance, for each reader and mix. Rows of another source have any index.

        Args:
            stand_ins: By row, how many samples have failed there, if another takes their place.
        """
        provenances = {}
        for node, sampler in samplers.items():
            epochs, positions, indices = sampler.rows(place, size)
            for row, attempt in stand_ins.items():
                indices[row] = sampler.stand_in(place + row, attempt, seed)
            for column, member in enumerate(self.members_of(node)):
                own: Array = np.ascontiguousarray(indices[:, column])
                provenances[member] = Provenance(epochs, positions, own, self.datasets[member])
        return provenances


def _paired(listed: Mapping[Node, Listed]) -> list[list[Node]]:
    """The readers, in groups whose samples of one index go together, as images and masks do."""
    groups: list[tuple[Hashable, list[Node]]] = []
    earlier: list[Dataset] = []
    for node, (dataset, options) in listed.items():
        twins = sum(map(dataset.is_twin_of, earlier))
        earlier.append(dataset)
        if options.is_seeded:
            kind: Hashable = "seeded", options.seed, twins, options.draws
        else:
            kind = "fixed" if options.shuffles else ("in order", options.seed)
        for key, group in groups:
            first = listed[group[0]]
            has_other_split = first.options.split != options.split
            is_other_part = has_other_split and dataset.is_twin_of(first.dataset)
            if key == (len(dataset), kind) and not is_other_part:
                group.append(node)
                break
        else:
            groups.append(((len(dataset), kind), [node]))
    return [group for _, group in groups]


def _orderings(group: Mapping[Node, Listed]) -> list[ReaderOrdering]:
    """Paired readers share all that depends on one's names, blocks or numbers."""
    readers = list(group.values())
    nodes = list(group)
    depends_on_data = any(
        options.split or options.has_buckets or (options.shuffles and window_of(dataset, options))
        for dataset, options in readers
    )
    if depends_on_data:
        _require_alike(group)
    with blaming(nodes[0].site):
        selection = selection_of(*readers[0])
    if readers[0].options.draws or not (depends_on_data or _are_alike(readers)):
        orderings = []
        for node, reader in group.items():
            with blaming(node.site):
                orderings.append(ReaderOrdering([reader], selection))
        return orderings
    with blaming(max(nodes, key=lambda node: group[node].options.has_buckets).site):
        return [ReaderOrdering(readers, selection)] * len(readers)


def _difference(one: Sampling, other: Sampling) -> str | None:
    """The name of an option that would put two paired readers out of step."""
    if one.has_buckets and other.has_buckets:
        if not np.array_equal(one.bucket_by, other.bucket_by):
            return "bucket_by (which only one of them needs)"
        if one.max_padded != other.max_padded:
            return "max_padded"
    differing = (name for name in _EQUAL_IN_PAIRS if getattr(one, name) != getattr(other, name))
    return next(differing, "").replace("shared_seed", "shuffle_after_epoch_seed") or None


def _are_alike(readers: Sequence[Listed]) -> bool:
    return not any(_difference(readers[0].options, other.options) for other in readers[1:])


def _require_alike(group: Mapping[Node, Listed]) -> None:
    leader = max(group, key=lambda node: group[node].options.has_buckets)
    for node, (_, options) in group.items():
        if node is not leader and (name := _difference(group[leader].options, options)):
            raise ValueError(
                f"{leader.site} and {node.site} have equally many samples, which they pair by "
                f"position, but they differ in {name}. {INDEPENDENCE}"
            )
