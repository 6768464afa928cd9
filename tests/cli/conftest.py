import json
import shlex
from pathlib import Path

import pytest

import fastlr
from fastlr.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in a fresh folder. Gives its error, its JSON, or all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(fastlr.__file__).parents[1]))

    def run(command, status=0, quiet=True):
        found, output = main(shlex.split(command)), capsys.readouterr()
        assert found == status, output.err
        if status:
            assert (output.out, output.err.count("\n")) == ("", 1)
            return output.err
        assert output.err == "" or not quiet
        return json.loads(output.out) if "--json" in command else output

    return run
