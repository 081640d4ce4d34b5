from functools import cache

import pytest

from tests.support.dwarf_samples import build_sample, read_sample_debug_info, summarize_debug_info


@pytest.fixture(scope="session")
def sample_binary(tmp_path_factory):
    """A function from a compiler to the sample binary that it builds with -g."""
    return cache(lambda compiler: build_sample(tmp_path_factory.mktemp("plain"), compiler, "-g"))


@pytest.fixture(scope="session")
def expected_summary(sample_binary):
    """A function from a compiler to the summary of `sample_binary`, which test_oracle.py verifies."""
    return cache(lambda compiler: summarize_debug_info(read_sample_debug_info(sample_binary(compiler))))
