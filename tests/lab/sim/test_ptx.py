"""The PTX interpreter, compared with Python's arithmetic and with NVIDIA's assembler."""

import operator
import re
import subprocess
from ctypes import c_int32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker_lab.programs import program
from stoker_lab.sim import cuda_check_program
from tests.lab.sim.libraries import (
    create_context,
    cuda,
    get_cuda_status,
    launch_kernel,
    load_module,
    render_kernel,
)
from tests.lab.sim.namespace_runner import run_on_machine

WORD = 2**32
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def to_signed(word):
    return c_int32(word).value


def define_comparison(name, compare):
    code = f"setp.{name} %p0, %r0, %r1; mov.u32 %r2, 0; @%p0 mov.u32 %r2, 1;"
    return {code: lambda a, b: int(compare(a, b))}


HIGH_HALF = "shr.u64 %rd1, %rd1, 32; cvt.u32.u64 %r2, %rd1;"
# Each computes %r2 from %r0 and %r1.
OPERATIONS = {
    "add.s32 %r2, %r0, %r1;": operator.add,
    "sub.u32 %r2, %r0, %r1;": operator.sub,
    "mul.lo.s32 %r2, %r0, %r1;": operator.mul,
    "mad.lo.u32 %r2, %r0, %r1, -0x10;": lambda a, b: a * b - 16,
    f"mul.wide.u32 %rd1, %r0, %r1; {HIGH_HALF}": lambda a, b: a * b >> 32,
    f"mul.wide.s32 %rd1, %r0, %r1; {HIGH_HALF}": lambda a, b: to_signed(a) * to_signed(b) >> 32,
    f"cvt.s64.s32 %rd1, %r0; {HIGH_HALF}": lambda a, b: to_signed(a) >> 32,
    f"cvt.u64.u32 %rd1, %r0; {HIGH_HALF}": lambda a, b: 0,
    "and.b32 %r2, %r0, %r1;": operator.and_,
    "or.b32 %r2, %r0, %r1;": operator.or_,
    "xor.b32 %r2, %r0, %r1;": operator.xor,
    "not.b32 %r2, %r0;": lambda a, b: ~a,
    "shl.b32 %r2, %r0, %r1;": lambda a, b: a << min(b, 32),
    "shr.u32 %r2, %r0, %r1;": operator.rshift,
    "shr.s32 %r2, %r0, %r1;": lambda a, b: to_signed(a) >> b,
    "or.b32 %r1, %r1, 1; div.u32 %r2, %r0, %r1;": lambda a, b: a // (b | 1),
    "or.b32 %r1, %r1, 1; rem.u32 %r2, %r0, %r1;": lambda a, b: a % (b | 1),
    "min.s32 %r2, %r0, %r1;": lambda a, b: min(a, b, key=to_signed),
    "max.u32 %r2, %r0, %r1;": max,
    "setp.hi.u32 %p0, %r0, %r1; selp.b32 %r2, %r1, %r0, %p0;": min,
    **define_comparison("eq.u32", operator.eq),
    **define_comparison("ne.b32", operator.ne),
    **define_comparison("lt.u32", operator.lt),
    **define_comparison("le.u32", operator.le),
    **define_comparison("gt.s32", lambda a, b: to_signed(a) > to_signed(b)),
    **define_comparison("ge.s32", lambda a, b: to_signed(a) >= to_signed(b)),
    "and.b32 %r0, %r0, 15; mov.u32 %r2, 0; again: add.u32 %r2, %r2, %r1;"
    "setp.eq.u32 %p0, %r0, 0; sub.u32 %r0, %r0, 1; @!%p0 bra again;": lambda a, b: (a % 16 + 1) * b,
}
INVALID_INSTRUCTIONS = [
    "frobnicate.u32 %r0, %r1;",
    "add.u32 %r0, %r1;",
    "add.u32 %r8, %r0, %r1;",
    "add.u64 %rd1, %rd0, %r0;",
    "add.b32 %r0, %r0, %r1;",
    "add.u32 %r0, %tid.x, 1;",
    "mul.u32 %r0, %r0, %r1;",
    "mul.wide.u32 %r0, %r0, %r1;",
    "xor.u32 %r0, %r0, %r1;",
    "shl.b64 %rd1, %rd1, %rd1;",
    "ld.param.u32 %r0, [missing];",
    "bra nowhere;",
    "twice: twice:",
    "@%r0 ret;",
    "mov.u32 %r0, 1",
]


def render_operations_kernel(*operations):
    """Each operation reads the buffer's first two words. The results are stored after them."""
    loads = "ld.global.u32 %r0, [%rd0]; ld.global.u32 %r1, [%rd0+4];"
    return render_kernel(
        "\n".join(
            f"{loads} {code} st.global.u32 [%rd0+{4 * index}], %r2;"
            for index, code in enumerate(operations, 2)
        )
    )


def is_accepted_by_ptxas(directory, ptx, chip="sm_90"):
    (directory / "kernel.ptx").write_text(ptx)
    command = [program("ptxas"), f"-arch={chip}", "kernel.ptx"]
    return subprocess.run(command, cwd=directory, capture_output=True, check=False).returncode == 0


@run_on_machine("t4")
def test_operations_match_python_arithmetic(host):
    create_context()
    words = st.integers(0, 40) | st.integers(0, WORD - 1) | st.integers(WORD - 3, WORD - 1)

    @SEEDED
    @given(words, words)
    def check_operands(a, b):
        results = launch_kernel(
            render_operations_kernel(*OPERATIONS), [a, b] + [0] * len(OPERATIONS)
        )[2:]
        expected = {code: compute(a, b) % WORD for code, compute in OPERATIONS.items()}
        assert dict(zip(OPERATIONS, results, strict=True)) == expected

    check_operands()


@run_on_machine("t4")
def test_every_thread_of_every_block_runs_once(host):
    create_context()
    add_thread_index = """
        mov.u32 %r0, %ctaid.y; mov.u32 %r1, %nctaid.x; mov.u32 %r2, %ctaid.x;
        mad.lo.u32 %r0, %r0, %r1, %r2;
        mov.u32 %r1, %ntid.z; mov.u32 %r2, %tid.z; mad.lo.u32 %r0, %r0, %r1, %r2;
        mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x; mad.lo.u32 %r0, %r0, %r1, %r2;
        mad.wide.u32 %rd0, %r0, 4, %rd0;
        ld.global.u32 %r1, [%rd0]; add.u32 %r1, %r1, %r0; st.global.u32 [%rd0], %r1;"""
    result = launch_kernel(
        render_kernel(add_thread_index), [1000] * 120, grid=(2, 3, 1), block=(5, 1, 4)
    )
    assert result == list(range(1000, 1120))


@pytest.mark.parametrize(
    ("access", "error"),
    [
        ("st.global.u32 [%rd0+8], 1;", "ILLEGAL_ADDRESS"),
        ("ld.global.u32 %r0, [%rd0+-4];", "ILLEGAL_ADDRESS"),
        ("ld.global.u32 %r0, [%rd0+2];", "MISALIGNED_ADDRESS"),
    ],
)
@run_on_machine("t4")
def test_invalid_access_sets_sticky_context_error(host, access, error):
    create_context()
    assert get_cuda_status(launch_kernel, render_kernel(access), [0, 0]) == error
    assert get_cuda_status(cuda.cuCtxSynchronize) == error


@run_on_machine("a100")
def test_invalid_or_too_new_ptx_is_rejected(host):
    create_context()
    assert {
        get_cuda_status(load_module, render_kernel(instruction))
        for instruction in INVALID_INSTRUCTIONS
    } == {"INVALID_PTX"}
    assert get_cuda_status(load_module, "hello") == "INVALID_IMAGE"
    assert (
        get_cuda_status(load_module, render_kernel("", version="8.7", target="sm_80")) == "SUCCESS"
    )
    assert (
        get_cuda_status(load_module, render_kernel("", version="8.7", target="sm_86"))
        == "INVALID_PTX"
    )
    assert (
        get_cuda_status(load_module, render_kernel("", version="8.8")) == "UNSUPPORTED_PTX_VERSION"
    )


@run_on_machine("t4")
def test_corrupt_ptx_does_not_crash_parser(host):
    create_context()
    valid_ptx = render_operations_kernel(list(OPERATIONS)[-1])

    @SEEDED
    @given(
        st.integers(0, len(valid_ptx)),
        st.integers(0, 9),
        st.text("%.<>[]{};:,@!/*-+r019 ", max_size=9),
    )
    def check_corruption(start, length, noise):
        status = get_cuda_status(
            load_module, valid_ptx[:start] + noise + valid_ptx[start + length :]
        )
        assert status in {"SUCCESS", "INVALID_PTX", "INVALID_IMAGE", "UNSUPPORTED_PTX_VERSION"}

    check_corruption()


@pytest.mark.downloads
def test_ptxas_accepts_and_rejects_same_kernels(tmp_path):
    assert is_accepted_by_ptxas(tmp_path, render_operations_kernel(*OPERATIONS))
    assert [
        instruction
        for instruction in INVALID_INSTRUCTIONS
        if is_accepted_by_ptxas(tmp_path, render_kernel(instruction))
    ] == []


@pytest.mark.downloads
@pytest.mark.parametrize("chip", ["sm_75", "sm_90", "sm_100", "sm_121"])
def test_ptxas_accepts_cuda_check_kernel(tmp_path, chip):
    (ptx,) = re.findall(rb"\.version [^\0]+", cuda_check_program().read_bytes())
    assert is_accepted_by_ptxas(tmp_path, ptx.decode(), chip)
