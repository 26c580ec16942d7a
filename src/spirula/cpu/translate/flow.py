"""Facts about a function's control and data flow that the walker needs before it gets there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Set

from spirula.spirv import op
from spirula.spirv.enums import StorageClass
from spirula.spirv.index import Index
from spirula.spirv.module import Instruction

_CHAINS = (op.AccessChain, op.InBoundsAccessChain)
_DERIVED_POINTERS = (*_CHAINS, op.CopyObject)
_READS_ONLY = frozenset({op.Load, *_DERIVED_POINTERS})
_LOCAL_STORAGE = (StorageClass.Function, StorageClass.Private)


def successors(index: Index, terminator: Instruction) -> list[int]:
    words = terminator.operands
    if terminator.opcode == op.Switch:
        step = index.case_words(terminator) + 1
        return [words[1], *words[1 + step :: step]]
    return list({op.Branch: words, op.BranchConditional: words[1:3]}.get(terminator.opcode, ()))


class Flow:
    """`order` ranks the reachable blocks in reverse postorder. `live` has the ids and variables that each may read."""

    def __init__(self, flows: Flows, function: int) -> None:
        self._flows = flows
        self._index = index = flows.index
        self.parameters = [parameter.result for parameter in index.functions[function].parameters]
        self.blocks = index.functions[function].blocks
        self.successors = {label: successors(index, block[-1]) for label, block in self.blocks.items()}
        self.entry = next(iter(self.blocks))
        self.order = {label: rank for rank, label in enumerate(reversed(self._postorder(self.entry, 0)))}
        self.predecessors: dict[int, set[int]] = defaultdict(set)
        for label in self.order:
            for successor in self.successors[label]:
                self.predecessors[successor].add(label)
        self.phis = {label: [i for i in self.blocks[label] if i.opcode == op.Phi] for label in self.order}
        self._code = [i for label in self.order for i in self.blocks[label]]
        self._uses = {i: index.ids_used(i) if not self._is_debug(i) else [] for i in self._code}
        self.variables = {i.result for i in self._code if i.opcode == op.Variable}
        self._roots: dict[int, int] = {}
        for i in self._code:
            if i.opcode in _DERIVED_POINTERS and self._is_local_pointer(i.result):
                self._roots[i.result] = self.root(i.operands[0])
        self.live = self._liveness()
        self._written: dict[int, set[int]] = {}
        self._indexing: dict[Set[int], set[int]] = {}

    def _is_debug(self, i: Instruction) -> bool:
        return i.opcode == op.ExtInst and "DebugInfo" in self._index.imports[i.operands[0]]

    def _is_local_pointer(self, value: int) -> bool:
        declared = self._index.definitions.get(self._index.definitions[value].type)
        return declared is not None and declared.opcode == op.TypePointer and declared.operands[0] in _LOCAL_STORAGE

    def root(self, pointer: int) -> int:
        """The variable or parameter that a pointer comes from."""
        return self._roots.get(pointer, pointer)

    def _postorder(self, start: int, stop: int) -> list[int]:
        order, seen, stack = [], {start, stop}, [(start, iter(self.successors[start]))]
        while stack:
            following = next((label for label in stack[-1][1] if label not in seen), None)
            if following is None:
                order.append(stack.pop()[0])
            else:
                seen.add(following)
                stack.append((following, iter(self.successors[following])))
        return order

    def _liveness(self) -> dict[int, set[int]]:
        own = {i.result for i in self._code}
        live: dict[int, set[int]] = {}
        killed: dict[int, set[int]] = {}
        for label in self.order:
            reads, writes = live.setdefault(label, set()), killed.setdefault(label, set())
            for i in self.blocks[label]:
                used = [] if i.opcode == op.Phi else self._uses[i]
                whole = i.opcode == op.Store and used[0] in self.variables
                reads.update({u for value in used[whole:] for u in (value, self.root(value))} - writes)
                writes.update((i.result, used[0]) if whole else (i.result,))
            for successor in self.successors[label]:
                reads.update({phi_input(phi, label) for phi in self.phis[successor]} - writes)
            reads &= own
        pending = list(self.order)
        while pending:
            label = pending.pop()
            for before in self.predecessors[label]:
                if more := live[label] - killed[before] - live[before]:
                    live[before] |= more
                    pending.append(before)
        return live

    def written(self, labels: Iterable[int]) -> set[int]:
        """The local variables, private variables and pointer parameters that these blocks may write."""
        roots: set[int] = set()
        for label in labels:
            if label not in self._written:
                self._written[label] = {root for i in self.blocks[label] for root in self._written_by(i)}
            roots |= self._written[label]
        return roots

    def _written_by(self, i: Instruction) -> Iterable[int]:
        for value in () if i.opcode in _READS_ONLY else self._uses[i]:
            if value in self._index.functions:
                yield from self._flows.private_writes(value)
            elif self._is_local_pointer(value):
                yield self.root(value)

    def loop_blocks(self, header: int) -> list[int]:
        return self._postorder(header, self.blocks[header][-2].operands[0])

    def counters(self, header: int) -> set[int]:
        """What a loop's continue construct writes, and its phis."""
        continuing = self.blocks[header][-2].operands[1]
        latch = self._postorder(continuing, header) if continuing in self.order else []
        inside = set(self.loop_blocks(header))
        return self.written(inside.intersection(latch)) | {phi.result for phi in self.phis[header]}

    def indexing(self, in_memory: Set[int]) -> set[int]:
        """The ids and variables that indices into local arrays, vectors and matrices are computed from."""
        if in_memory not in self._indexing:
            sources: dict[int, list[int]] = defaultdict(list)
            found: set[int] = set()
            for i in self._code:
                words = i.operands
                if i.opcode == op.Store:
                    sources[self.root(words[0])].append(words[1])
                elif i.opcode == op.Load:
                    sources[i.result].append(self.root(words[0]))
                else:
                    sources[i.result] += self._uses[i]
                if i.opcode in _CHAINS and self._is_local_pointer(i.result) and self.root(i.result) not in in_memory:
                    found.update(words[1:-1] if self._indexes_matrix(i) else words[1:])
                elif i.opcode in (op.VectorExtractDynamic, op.VectorInsertDynamic):
                    found.add(words[-1])
                elif i.opcode == op.FunctionCall:
                    callee = self._flows.of(words[0])
                    inner = callee.indexing(in_memory)
                    found.update(arg for arg, name in zip(words[1:], callee.parameters, strict=True) if name in inner)
            pending = list(found)
            while pending:
                more = set(sources.get(pending.pop(), ())) - found
                found |= more
                pending += more
            self._indexing[in_memory] = found
        return self._indexing[in_memory]

    def _indexes_matrix(self, chain: Instruction) -> bool:
        """Whether the last index picks an element of a cooperative matrix, which is in memory anyway."""
        definitions = self._index.definitions
        t = definitions[definitions[definitions[chain.operands[0]].type].operands[1]]
        for index in chain.operands[1:-1]:
            t = definitions[t.operands[definitions[index].operands[0] if t.opcode == op.TypeStruct else 0]]
        return t.opcode in (op.TypeCooperativeMatrixKHR, op.TypeCooperativeMatrixNV)


class Flows:
    """Each function's `Flow`, made on first use."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._flows: dict[int, Flow] = {}
        self._private_writes: dict[int, set[int]] = {}

    def of(self, function: int) -> Flow:
        if function not in self._flows:
            self._flows[function] = Flow(self, function)
        return self._flows[function]

    def private_writes(self, function: int) -> set[int]:
        if function not in self._private_writes:
            flow = self.of(function)
            self._private_writes[function] = flow.written(flow.order) - flow.variables - set(flow.parameters)
        return self._private_writes[function]


def phi_input(phi: Instruction, predecessor: int) -> int:
    return phi.operands[2 * phi.operands[1::2].index(predecessor)]
