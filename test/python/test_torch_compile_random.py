"""Random programs of views, writes and graph breaks, under `torch.compile` and eagerly."""

import random

import pytest
import torch

# `{x}` and `{y}` are earlier variables. The values stay small whole numbers, and so exact.
VIEWS = (
    "{x}.transpose(0, -1)",
    "{x}[1:]",
    "{x}[..., ::2]",
    "{x}[-1]",
    "{x}[..., 1]",
    "{x}[None]",
    "{x}.chunk(2, -1)[1]",
    "{x}.detach()",
    "{x}.expand(2, *{x}.shape)",
    "{x}.reshape(-1)",
    "{x}.reshape(2, -1)",
    "{x}.flatten()",
    "{x}.contiguous()",
)
VALUES = ("{x} * 2", "{x} - {y}", "{x}.clone()", "{x}.sum(0)", "{x}.flip(0)", "{x}.add_(1)")
WRITES = (
    "{x}.mul_(-2)",
    "{x}.relu_()",
    "{x}[0] = 7",
    "{x}.data.sub_(3)",
    "{x}.copy_({y} + 1)",
    "{x} += {y}.amax()",
)
BREAK = "torch._dynamo.graph_break()"

# Each takes two 4x4 arguments from an 8x8 tensor.
ARGUMENTS = (
    lambda z: (z[:2].view(4, 4), z[2:4].view(4, 4)),
    lambda z: (z[:2].view(4, 4), z[1:3].view(4, 4)),
    lambda z: (z[1:3].view(4, 4), z[:2].view(4, 4)),
    lambda z: (z[:2].view(4, 4), z[:2].view(4, 4).t()),
    lambda z: (z[:4, :4], z[2:6, 1:5]),
    lambda z: (z[::2, ::2].t(), z[6:].view(4, 4).t()),
    lambda z: (z[:2].view(4, 4),) * 2,
)


def make_memory():
    return torch.arange(-32.0, 32.0).view(8, 8)


def define(lines, results):
    body = "".join(f"    {line}\n" for line in lines)
    scope = {"torch": torch}
    exec(f"def program(a, b):\n{body}    return {', '.join(results)},", scope)
    return scope["program"]


def is_valid(lines, name, choices):
    """Whether PyTorch runs the program on all the arguments, and `name` has elements."""
    try:
        results = [define(lines, [name])(*choose(make_memory()))[0] for choose in choices]
    except (IndexError, RuntimeError):
        return False
    return all(x.numel() for x in results)


def is_expanded(lines, name, choices):
    return any(0 in define(lines, [name])(*take(make_memory()))[0].stride() for take in choices)


def draw_program(rng, choices):
    lines, names = [], ["a", "b"]
    while len(lines) < 10:
        (kind,) = rng.choices([VIEWS, VALUES, WRITES, [BREAK]], [4, 2, 3, 1])
        x, y = rng.choice(names[-4:]), rng.choice(names)
        line, name = rng.choice(kind).format(x=x, y=y), x
        if (kind is WRITES or "add_" in line) and is_expanded(lines, x, choices):
            continue
        if kind in (VIEWS, VALUES):
            name = f"v{len(lines)}"
            line = f"{name} = {line}"
        if is_valid([*lines, line], name, choices):
            lines.append(line)
            names += [name] if name not in names else []
    return lines, rng.sample(names, min(len(names), 4))


def observe(program, choose):
    """Returns all that a caller can see, including what a write to each result changes."""
    memory = make_memory()
    results = program(*choose(memory))
    seen = [[x.stride() for x in results], [x.tolist() for x in (memory, *results)]]
    for result in results:
        result[(0,) * result.dim()] += 1000
        seen.append([x.tolist() for x in (memory, *results)])
    return seen


def check_program(seed):
    rng = random.Random(seed)
    choices = rng.sample(ARGUMENTS, 3)
    lines, results = draw_program(rng, choices)
    program = define(lines, results)
    torch.compiler.reset()
    options = {"target": "reference"}
    fast = torch.compile(program, backend="qtensor", dynamic=False, options=options)
    for choose in choices:
        assert observe(fast, choose) == observe(program, choose), "\n".join([*lines, *results])


@pytest.mark.parametrize("seed", range(12))
def test_random_program(seed):
    check_program(seed)
    # Dynamo would otherwise hold the last models until after their extension is unloaded.
    torch.compiler.reset()
