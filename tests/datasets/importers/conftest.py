import pytest


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "new"


@pytest.fixture
def run(cli, root):
    return lambda source, *options: cli("import", source, root, *options)


@pytest.fixture
def refused(run, root):
    """The one line of an import that must write nothing."""

    def refused(source, *options):
        result = run(source, *options)
        assert (result.status, result.out, result.err.count("\n")) == (2, "", 1), result.err
        assert not root.exists()
        return result.err

    return refused
