"""The examples in the manual run."""

import pytest
from examples import WITH_PAGES, check_example, name_of


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("path", WITH_PAGES, ids=name_of)
def test_examples_run(path, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_example(path, capsys)
