import pytest
from click.testing import CliRunner

from fanq.broker.cli import main


@pytest.fixture
def fanq(tmp_path, monkeypatch):
    """Runs a command with settings as options, checks its exit status, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0, **settings):
        if words[0] != "rotate-key":
            settings = {"backup_key_file": "backup.key"} | settings
        options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        result = CliRunner().invoke(main, [*words, *options], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def on_postgres(postgres_url, tmp_path):
    return {"store": postgres_url, "key_file": tmp_path / "nodes.key"}
