import subprocess
import sys


def test_importing_it_imports_no_host_and_no_array_library():
    code = "import sys, railmask; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "railmask._native" in modules
    hosts = {"numpy", "torch", "transformers", "llama_cpp", "mlx", "outlines", "vllm", "sglang", "pydantic"}
    assert not hosts & set(modules)


def test_the_stubs_match_the_native_module(tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "--ignore-disjoint-bases", "railmask._native"]
    (tmp_path / "mypy.ini").write_text("[mypy]\nfollow_imports = skip\nignore_errors = true\n")
    done = subprocess.run(
        [*command, "--mypy-config-file", "mypy.ini"], check=False, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
