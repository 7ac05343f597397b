"""Where GPU kernels are compiled to: each machine's own disk, since ranks race on a shared one."""

import os
import stat
from pathlib import Path

from faraday.errors import FaradayError

_FOLDERS = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "VLLM_CACHE_ROOT": "vllm",
    "FLASHINFER_WORKSPACE_BASE": "flashinfer",
}


def use_kernel_cache(disk: Path | None = None) -> None:
    """Give each compiler a lasting folder on `disk`, or in /tmp, unless the user has given it one."""
    if os.environ.keys() >= _FOLDERS.keys():
        return
    folder = (disk or Path("/tmp")) / f"faraday-kernels-{os.geteuid()}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    # What it holds is loaded and run.
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise FaradayError(f"Others can write in {folder}. Remove it, or give another run.scratch.")
    for variable, name in _FOLDERS.items():
        os.environ.setdefault(variable, str(folder / name))
