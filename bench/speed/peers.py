"""Other tools, each in a virtual environment of its own under .peers/."""

import os
import subprocess
import sys
from pathlib import Path

HOME = Path(os.environ.get("SPANSCORE_PEERS", Path(__file__).parents[2] / ".peers")).resolve()
REQUIREMENTS = {
    "agentevals": ["agentevals-cli==0.11.0"],
    "deepeval": ["deepeval==4.3.1"],
    "ragas": ["ragas==0.4.3", "langchain-community<0.4.2"],
    "ranx": ["ranx==0.3.21", "pytrec-eval-terrier==0.5.11"],
}


def program(peer: str, name: str = "python") -> Path:
    """A program in the peer's environment, which is made on first use."""
    folder = HOME / peer
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)
        (folder / "ready").touch()
    return folder / "bin" / name
