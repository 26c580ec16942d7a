"""The checker spares a repeated dispatch what it knows already, and misses nothing by that."""

import numpy as np
import pytest
from driver_harness import STORAGE, buffers

from spirula.checker.races import running
from spirula.checker.traces import tracing

HEAD = """
layout(local_size_x = 4) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Y { uint y[]; };
shared uint s[4];
void main() { uint i = gl_LocalInvocationIndex; %s }
"""
REVERSE = HEAD % "y[i] = x[3 - i];"


@pytest.fixture
def gpu(open_gpu):
    return open_gpu(check=1)


def kinds(gpu):
    return {finding["kind"] for finding in gpu.findings()}


@pytest.mark.parametrize(
    "body",
    [
        "y[i * x[0]] = 1;",
        "if (x[0] == 0 || i == 0) y[0] = 1;",
        "if (x[0] == 1 && i > 0) return; y[0] = 1;",
        "for (uint k = x[0]; k < 2; k++) y[(i + k) % 4] = 1;",
        "uint k = 0; while (k < i) { if (x[0] == 0) break; k++; } y[k] = 1;",
        "s[i] = i * x[0]; barrier(); y[s[3 - i]] = 1;",
        "s[i] = i; if (x[0] == 1) barrier(); y[i] = s[3 - i];",
    ],
)
def test_a_race_that_only_other_data_bring_is_found(gpu, body):
    pipeline = gpu.pipeline(HEAD % body, (STORAGE, STORAGE))
    for value, expected in (1, set()), (1, set()), (0, {"data-race"}):
        gpu.run(pipeline, gpu.buffer([value] * 4), gpu.buffer([0] * 4))
        assert kinds(gpu) - {"uninitialized"} == expected


def test_a_race_that_only_overlapping_buffers_bring_is_found(gpu):
    pipeline, data = gpu.pipeline(REVERSE, (STORAGE, STORAGE)), gpu.buffer([0] * 16)
    for offset, expected in (16, set()), (32, set()), (0, {"data-race"}):
        gpu.run(pipeline, buffers(data, size=16), buffers(data, offset=offset, size=16))
        assert kinds(gpu) == expected


def test_a_repetition_is_neither_screened_nor_traced_and_counts_where_it_writes(gpu, monkeypatch):
    pipeline, data = gpu.pipeline(REVERSE, (STORAGE, STORAGE)), gpu.buffer(np.arange(32, dtype=np.uint32))

    def run(*moves):
        with gpu.running() as commands:
            for move in moves:
                gpu.bind(commands, pipeline, gpu.set(pipeline, *(buffers(data, offset=at, size=16) for at in move)))
                gpu.CmdDispatch(commands, 1, 1, 1)

    run((0, 16), (32, 48))
    traced, switches = tracing.traced, []
    monkeypatch.setattr(tracing, "traced", lambda *arguments: switches.extend(arguments[-1]) or traced(*arguments))
    monkeypatch.setattr(running, "run_watched", None)
    run((64, 80), (96, 112))
    assert switches and not any(switches) and not kinds(gpu)
    run((0, 96), (32, 96))
    assert kinds(gpu) == {"missing-barrier"}


def test_a_write_that_the_data_place_is_traced_each_time(gpu):
    scatter, y = gpu.pipeline(HEAD % "y[x[0] + i] = 1;", (STORAGE, STORAGE)), gpu.buffer([0] * 8)
    for starts, expected in ((0, 4), set()), ((4, 0), set()), ((4, 4), {"missing-barrier"}):
        with gpu.running() as commands:
            for start in starts:
                gpu.bind(commands, scatter, gpu.set(scatter, gpu.buffer([start] * 4), y))
                gpu.CmdDispatch(commands, 1, 1, 1)
        assert kinds(gpu) == expected
