"""Test the kernel on one random input, and print its cycles and each engine's use."""

import json
import sys
from pathlib import Path

from perf_takehome import KernelBuilder
from problem import SLOT_LIMITS, Input, Machine, Tree, build_mem_image, reference_kernel2


def main() -> None:
    size = json.loads(Path(__file__).with_name("size.json").read_text())
    tree = Tree.generate(size["height"])
    memory = build_mem_image(tree, Input.generate(tree, size["walkers"], size["rounds"]))
    builder = KernelBuilder()
    builder.build_kernel(size["height"], len(tree.values), size["walkers"], size["rounds"])
    machine = Machine(memory, builder.instrs)
    machine.run()

    *_, expected = reference_kernel2(memory)
    first_checked = expected[5 if size["check_nodes"] else 6]
    for address in range(first_checked, len(expected)):
        if machine.mem[address] != expected[address]:
            sys.exit(f"wrong: memory[{address}] is {machine.mem[address]}, not {expected[address]}")

    print(f"correct: {machine.cycle} cycles")
    for engine, slots in machine.loaded.slots_by_engine().items():
        room = SLOT_LIMITS[engine] * len(builder.instrs)
        print(f"{engine:>6}: {slots:>7} slots, {slots / room:.0%} of the program's room for them")


if __name__ == "__main__":
    main()
