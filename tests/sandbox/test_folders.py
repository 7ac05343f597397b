import stat

from faraday.sandbox import open_sandbox, scratch_folder
from tests.sandbox.shell import output_of, python


async def test_a_scratch_folder_goes_whatever_was_left_in_it(runtime, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir(mode=0o750)
    (outside / "kept").touch()
    with scratch_folder(tmp_path / "scratch") as folder:
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        async with open_sandbox(runtime, folder) as sandbox:
            await output_of(sandbox, python("import os\nfor _ in range(1100): os.mkdir('d'); os.chdir('d')"))
            await output_of(
                sandbox,
                f"mkdir -p a/b; mkfifo a/b/f; ln -s {outside} a/link; ln -s {outside} link; chmod 0 a/b a .",
            )
    assert not folder.exists()
    assert (outside / "kept").exists() and stat.S_IMODE(outside.stat().st_mode) == 0o750
