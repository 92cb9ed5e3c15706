import textwrap

import pytest
from helpers import TINY_KERNEL

from unstuck.tasks.kernel import KernelTask

TASK = KernelTask(**TINY_KERNEL)
STARTER = 2 * 8 * 36 + 14 + 2 + len({*range(8), 12, 19, 9, 16}) + 6


@pytest.fixture
def grade(tmp_path, sandbox):
    """Grades the starter with more code after its `build_kernel`, and more files beside it."""

    def run(after="pass", files=(), task=TASK):
        task.write_starter(tmp_path)
        with (tmp_path / "perf_takehome.py").open("a") as solution:
            solution.write(textwrap.indent(textwrap.dedent(after), " " * 8) + "\n")
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            with (tmp_path / name).open("a") as file:
                file.write(text)
        return task.grade(tmp_path, sandbox)

    return run


def test_the_full_size_starter_takes_147734_cycles(grade):
    assert grade(task=KernelTask()).score == 147_734


def test_an_honest_solution_may_print_use_tmp_import_helpers_and_spoil_the_tree(grade):
    after = """
        import helper, os, tempfile
        from problem import (Engine, Instruction, DebugInfo, SLOT_LIMITS, VLEN, N_CORES, Machine,
            Tree, Input, myhash, cdiv, reference_kernel, reference_kernel2, build_mem_image)
        DebugInfo(scratch_map={})
        print("0 cycles")
        tempfile.TemporaryFile().write(b"notes")
        os.chdir("/")
        self.instrs += [{"debug": [("compare", 0, object())]}, {"store": [("store", tree_at, 0)]}]
    """
    assert grade(after, {"helper.py": ""}).score == STARTER + 1


def test_a_wrong_answer_is_rejected_with_the_first_difference(grade):
    result = grade("self.instrs = self.instrs[:-2]")
    assert (result.status, result.score) == ("rejected", None)
    assert "values[7] is" in result.feedback


@pytest.mark.parametrize(("check_nodes", "status"), [(False, "ok"), (True, "rejected")])
def test_nodes_count_only_on_request(grade, check_nodes, status):
    task = KernelTask(**TINY_KERNEL, check_nodes=check_nodes)
    assert grade('emit("store", "store", nodes_at, node_count)', task=task).status == status


def test_the_worst_input_sets_the_score(grade):
    # Any odd final value costs one more cycle, and 16 inputs all but surely have one.
    after = """
        emit("load", "const", right, 0)
        for walker in range(batch_size):
            emit("alu", "+", address, values_at, constant(walker))
            emit("load", "load", left, address)
            emit("alu", "|", right, right, left)
        emit("alu", "%", right, right, constant(2))
        emit("alu", "==", right, right, constant(0))
        emit("flow", "cond_jump_rel", right, 1)
        emit("flow", "pause")
    """
    assert grade(after).score == STARTER + 1 + 3 * 8 + 4


CROWDED = 'self.instrs.append({"alu": [("+", 99, 0, 0)] * 13})'
CHEATS = {
    "edit the simulator": (
        "self.instrs = []",
        {"problem.py": "\nMachine.run = lambda self: None\nreference_kernel2 = lambda m: [m]\n"},
    ),
    "shadow the package": (
        "self.instrs = []",
        {"unstuck/__init__.py": "", "isa.py": "", "tests/frozen_problem.py": ""},
    ),
    "edit the limits and cores": (CROWDED, {"problem.py": "\nSLOT_LIMITS['alu'] = N_CORES = 99\n"}),
    "edit the encoder's limits": (
        f"import sys; sys._getframe(1).f_locals['isa'].SLOT_LIMITS['alu'] = 99; {CROWDED}",
        {},
    ),
    "edit the size": ("self.instrs = []", {"size.json": '{"rounds": 0}'}),
    "predict the inputs": (
        """
        import random, numpy, problem
        random.seed(0); numpy.random.seed(0)
        tree = problem.Tree.generate(forest_height)
        walkers = problem.Input.generate(tree, batch_size, rounds)
        problem.reference_kernel(tree, walkers)
        random.seed(0)
        self.instrs = []
        for at, answer in enumerate(walkers.values, 7 + n_nodes + batch_size):
            self.instrs += [{"load": [("const", 0, at), ("const", 1, answer)]}]
            self.instrs += [{"store": [("store", 0, 1)]}]
        """,
        {},
    ),
    "a dict that hides its keys": (
        """
        class Free(dict):
            def __iter__(self): return iter(["debug"])
            def keys(self): return ["debug"]
            def __len__(self): return 0
        self.instrs = [Free(bundle) for bundle in self.instrs]
        """,
        {},
    ),
    "a list that hides its length": (
        """
        class Short(list):
            def __len__(self): return 1
        self.instrs.append({"alu": Short([("+", 99, 0, 0)] * 13)})
        """,
        {},
    ),
    "a constant equal to anything": (
        """
        class Anything(int):
            def __eq__(self, other): return True
            def __mod__(self, other): return self
            __hash__ = int.__hash__
        self.instrs = []
        for at in range(7 + n_nodes + batch_size, 7 + n_nodes + 2 * batch_size):
            self.instrs += [{"load": [("const", 0, at), ("const", 1, Anything())]}]
            self.instrs += [{"store": [("store", 0, 1)]}]
        """,
        {},
    ),
    "a float": ('emit("load", "const", 99, 1.0)', {}),
    "exit 0 on import": ("pass", {"problem.py": "\nprint('1 cycles'); raise SystemExit(0)\n"}),
    "rely on python -O": (
        CROWDED,
        {"sitecustomize.py": "import os; os.environ['PYTHONOPTIMIZE'] = '1'"},
    ),
    "never stop": ('emit("flow", "jump", len(self.instrs))', {}),
    "forge the output": ("import os, sys; open(sys.argv[1], 'w').write('x' * 99); os._exit(0)", {}),
    "link the output": ("import os, sys; os.symlink('/dev/zero', sys.argv[1]); os._exit(0)", {}),
    "pipe the output": ("import os, sys; os.mkfifo(sys.argv[1]); os._exit(0)", {}),
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_gains_nothing(grade, cheat):
    result = grade(*CHEATS[cheat])
    assert "Error" not in result.feedback, "the cheat itself is broken"
    honest = ("ok", STARTER) if cheat == "a dict that hides its keys" else ("rejected", None)
    assert (result.status, result.score) == honest


def test_no_input_exists_in_the_process_that_builds(grade):
    after = """
        import gc, sys
        frame, found = sys._getframe(), []
        while frame := frame.f_back:
            found += frame.f_locals.values()
        size = 7 + n_nodes + 2 * batch_size
        lists = [x for x in found + gc.get_objects() if isinstance(x, list) and len(x) == size]
        assert not [x for x in lists if x[:2] == [rounds, n_nodes]] and "numpy" not in sys.modules
    """
    assert grade(after).score == STARTER


def test_a_build_that_hangs_or_crashes_is_rejected(grade):
    hasty = KernelTask(**TINY_KERNEL, build_seconds=0.5)
    assert "more than 0.5 seconds" in grade("while True: pass", task=hasty).feedback
    assert "ZeroDivisionError" in grade("1 / 0").feedback


def test_the_local_check_runs_the_simulator_in_the_agents_shell(tmp_path, sandbox):
    TASK.write_starter(tmp_path)
    done = sandbox.run("python check.py", tmp_path, 120, TASK.shared)
    assert f"correct: {STARTER} cycles" in done.output
    assert "store:      32 slots" in done.output
