import pytest

import sizetool
from tests.support.dwarf_samples import CLANG, build_sample


@pytest.fixture(scope="session")
def sample_binary(tmp_path_factory):
    return build_sample(tmp_path_factory.mktemp("app"), CLANG, "-g")


@pytest.fixture(scope="session")
def snapshot_path(sample_binary):
    sizetool.scan(sample_binary).save(sample_binary.with_suffix(".size"))
    return sample_binary.with_suffix(".size")
