import subprocess
import sys

from selfrag.models.device import flush_denormals


def test_the_callers_arithmetic_is_left_as_it_was():
    with flush_denormals():
        with flush_denormals():
            inside = sys.float_info.min / 2
        assert sys.float_info.min / 2 == inside
    assert sys.float_info.min / 2 > 0


def test_a_run_with_nothing_to_do_imports_no_torch_for_its_device_or_its_processes():
    code = "import sys, selfrag.models.device, selfrag.training.distributed; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
