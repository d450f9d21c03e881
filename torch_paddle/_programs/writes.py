"""Follows the operations that write to a variable again, since a graph has only values."""

from collections.abc import Iterator, Sequence

from torch_paddle._programs.program import Block, Program, Variable, variables


def release_scratch_weights(program: Program) -> None:
    """What is replaced before its first use is no weight, as in Paddle 2's weight_norm."""
    read: set[Variable] = set()
    for operation in program.body.operations:
        inner = [block for each in operation.blocks for block in each.blocks()]
        read.update(variables([operation.inputs, *(block.results for block in inner)]))
        read.update(variables(each.inputs for block in inner for each in block.operations))
        for variable in variables(operation.outputs):
            if variable not in read:
                variable.weight = None
    program.weights = {name: v for name, v in program.weights.items() if v.weight}


class Aliases:
    """Finds the writes whose effect a graph would lose. detach() makes two names for one memory."""

    def __init__(self) -> None:
        self._groups: dict[Variable, set[Variable]] = {}
        self._stale: set[Variable] = set()

    def problems(self, block: Block) -> Iterator[str]:
        for operation in block.operations:
            yield from self._reading(operation.inputs)
            for body in operation.blocks:
                yield from self.problems(body)
            # The next round of a loop sees this round's writes.
            if operation.name == "while" and self._stale:
                inner = [each for body in operation.blocks for each in body.blocks()]
                for step in (step for each in inner for step in each.operations):
                    yield from self._reading(step.inputs)
                    self._stale.difference_update(variables(step.outputs))
            for variable in variables([operation.overwrites, operation.outputs]):
                group = self._groups.get(variable, {variable})
                if operation.name != "share_data":
                    self._stale |= group
                    if any(each.weight for each in group):
                        yield "a write to one of its own weights"
            self._stale.difference_update(variables(operation.outputs))
            if operation.name == "share_data":
                names = list(variables([operation.inputs, operation.outputs]))
                for name in names:
                    self._groups[name] = group = self._groups.setdefault(names[0], set())
                    group.add(name)
        yield from self._reading(block.results)

    def _reading(self, operands: Sequence[object]) -> Iterator[str]:
        if not self._stale.isdisjoint(variables(operands)):
            yield "a read of a tensor that was changed in place under another name"
