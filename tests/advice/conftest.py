import json

import pytest
from typer.main import get_command

from ebb.cli.main import app
from harness import builders as b

COMMANDS = get_command(app)


@pytest.fixture
def ebb(tmp_path, capsys):
    """Runs a command on these objects, in this process."""

    def run(parts, *arguments):
        (path := tmp_path / "cluster.json").write_text(json.dumps(b.as_list(parts)))
        COMMANDS([*map(str, arguments), "-f", str(path)], standalone_mode=False)
        out, err = capsys.readouterr()
        return json.loads(out) if "-ojson" in arguments else out + err

    return run
