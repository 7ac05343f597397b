import shutil

import pytest

from tests.taskgen.review.sets import make_set


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    return make_set(tmp_path_factory.mktemp("pristine"))


@pytest.fixture
def root(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "set")
