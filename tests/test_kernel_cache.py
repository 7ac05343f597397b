import os
from unittest.mock import patch

import pytest

from faraday.errors import FaradayError
from faraday.kernel_cache import use_kernel_cache


def test_compilers_get_a_private_folder_unless_the_user_has_chosen(tmp_path):
    with patch.dict(os.environ, {"VLLM_CACHE_ROOT": "/mine"}, clear=True):
        use_kernel_cache(tmp_path)
        [folder] = tmp_path.iterdir()
        assert (os.environ["TRITON_CACHE_DIR"], os.environ["VLLM_CACHE_ROOT"]) == (
            f"{folder}/triton",
            "/mine",
        )
        assert folder.stat().st_mode & 0o777 == 0o700
        folder.chmod(0o777)
        use_kernel_cache(tmp_path)  # every compiler has its folder by now
        del os.environ["TRITON_CACHE_DIR"]
        with pytest.raises(FaradayError, match="Others can write"):
            use_kernel_cache(tmp_path)
