import pytest
from fuzz import fuzz
from samples import FORMATS

FLAGS = ["-seed=1", "-runs=4000", "-reload=0", "-keep_seed=1"]


@pytest.mark.parametrize("parser", FORMATS)
def test_damaged_input_is_read_or_refused(parser, tmp_path):
    is_clean, log = fuzz("blind-fuzzer", parser, tmp_path, *FLAGS)
    assert is_clean, log[-4000:]
    assert "#4000\tDONE" in log
